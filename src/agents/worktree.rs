//! A git worktree and a branch for one task. Only a worktree in which nothing changed is removed.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::config::paths;
use crate::job::{Job, JobKey, Worktree};
use crate::store::Store;

/// The files that a summary names. It counts the rest.
const LISTED_FILES: &str = "--stat-count=20";

/// Gives the folder to work in. A task that resumes another carries on in that one's worktree.
pub fn create(store: &Store, key: JobKey) -> Result<PathBuf> {
    let job = store.job(key)?;
    let origin = job.launch.cwd.path();
    let below_top = git(origin, ["rev-parse", "--show-prefix"])
        .with_context(|| format!("a worktree needs a git repository at {}", origin.display()))?;
    let worktree = match job.task.as_ref().and_then(|task| task.worktree.clone()) {
        Some(earlier) if earlier.path.path().exists() => earlier,
        earlier => add(&job, earlier)?,
    };
    let folder = worktree.path.path().join(OsStr::from_bytes(&below_top));
    record(store, key, Worktree { summary: None, ..worktree })?;
    // The task may have been asked for in a folder that holds no tracked file.
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// Commits what the task left uncommitted, or removes an untouched worktree. Gives the summary.
pub fn finish(store: &Store, key: JobKey) -> Result<String> {
    let job = store.job(key)?;
    let worktree = job.task.as_ref().and_then(|task| task.worktree.clone()).context("it has no worktree")?;
    if let Some(summary) = worktree.summary {
        return Ok(summary);
    }
    let summary = hand_back(&job, &worktree).unwrap_or_else(|error| {
        format!("Its worktree stays as it is at {}: {error:#}", worktree.path.lossy())
    });
    record(store, key, Worktree { summary: Some(summary.clone()), ..worktree })?;
    Ok(summary)
}

/// Git's own hooks and aliases export these, and they would override the working folder.
pub(super) fn forget_outer_repository(command: &mut Command) {
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"] {
        command.env_remove(name);
    }
}

fn record(store: &Store, key: JobKey, worktree: Worktree) -> Result<()> {
    store.update(key, |job| job.task.as_mut().map_or((), |task| task.worktree = Some(worktree))).map(drop)
}

/// Hosts find a conversation by its folder, so a worktree that has gone comes back at the same path.
fn add(job: &Job, earlier: Option<Worktree>) -> Result<Worktree> {
    let origin = job.launch.cwd.path();
    let (folder, _lock) = lock_folder()?;
    let head = commit_of(origin, "HEAD").context("a worktree needs a repository with at least one commit")?;
    let mut worktree = earlier.unwrap_or_else(|| Worktree {
        path: folder.join(&job.id.0).into(),
        branch: format!("tend/{}", job.id),
        base: head.clone(),
        summary: None,
    });
    let (path, branch) = (worktree.path.0.as_os_str(), OsStr::new(&worktree.branch));
    // `--force` takes over the registration of a folder that was deleted by hand.
    let add = ["worktree", "add", "--quiet", "--force"].map(OsStr::new).into_iter();
    if commit_of(origin, &format!("refs/heads/{}", worktree.branch)).is_ok() {
        git(origin, add.chain([path, branch]))?;
    } else {
        git(origin, add.chain(["-b".as_ref(), branch, path, head.as_ref()]))?;
        worktree.base = head;
    }
    Ok(worktree)
}

fn hand_back(job: &Job, worktree: &Worktree) -> Result<String> {
    let Worktree { branch, base, .. } = worktree;
    let folder = worktree.path.path();
    let status = git(folder, ["status", "--porcelain", "--untracked-files=normal", "--ignored"])?;
    let branch_ref = format!("refs/heads/{branch}");
    if status.is_empty() && commit_of(folder, "HEAD")? == *base && commit_of(folder, &branch_ref)? == *base {
        let (origin, _lock) = (job.launch.cwd.path(), lock_folder()?);
        git(origin, [OsStr::new("worktree"), OsStr::new("remove"), folder.as_os_str()])?;
        git(origin, ["update-ref", "-d", &branch_ref, base])?;
        return Ok("It changed nothing, so its worktree was removed.".to_owned());
    }
    // If the task moved to another branch, that may be one of the user's.
    let head = text(git(folder, ["rev-parse", "--symbolic-full-name", "HEAD"])?);
    ensure!(head == branch_ref, "it left the branch {branch}, so nothing was committed for it");
    if status.split(|&byte| byte == b'\n').any(|line| !line.is_empty() && !line.starts_with(b"!!")) {
        commit_all(folder, job)?;
    }
    let changes = text(git(folder, ["diff", "--no-color", "--stat=100", LISTED_FILES, base, "HEAD", "--"])?);
    let changes = if changes.is_empty() { " no tracked file differs" } else { &changes };
    Ok(format!("Its work is on the branch {branch}, in the worktree {}:\n{changes}", folder.display()))
}

/// The commit only carries the work to the parent, so no passphrase may hold it up.
fn commit_all(folder: &Path, job: &Job) -> Result<()> {
    let mut args = Vec::new();
    if git(folder, ["var", "GIT_COMMITTER_IDENT"]).is_err() {
        args.extend(["-c", "user.name=tend", "-c", "user.email=tend@localhost"]);
    }
    let message = format!("Save the work of task {}", job.id);
    args.extend(["commit", "--quiet", "--no-gpg-sign", "--message", &message]);
    git(folder, ["add", "--all"])?;
    git(folder, args).map(drop)
}

/// Git fails when two worktrees of one repository are added or removed at the same moment.
fn lock_folder() -> Result<(PathBuf, File)> {
    let folder = paths::data_dir()?.join("worktrees");
    let locked = DirBuilder::new().recursive(true).mode(0o700).create(&folder).and_then(|()| {
        let lock = File::open(&folder)?;
        lock.lock().map(|()| lock)
    });
    let lock = locked.with_context(|| format!("cannot use {}", folder.display()))?;
    Ok((folder, lock))
}

fn commit_of(folder: &Path, name: &str) -> Result<String> {
    git(folder, ["rev-parse", "--verify", name]).map(text)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Gives its output without the last newline.
fn git(folder: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    forget_outer_repository(&mut command);
    // Hooks may be files that the task has edited, and nothing here should start a daemon.
    command.args([
        "-c",
        "core.hooksPath=/dev/null",
        "-c",
        "core.fsmonitor=false",
        "-c",
        "maintenance.auto=false",
    ]);
    let mut output =
        command.arg("-C").arg(folder).args(args).stdin(Stdio::null()).output().context("cannot run git")?;
    ensure!(output.status.success(), "git ({}): {}", output.status, text(output.stderr).trim());
    output.stdout.pop_if(|byte| *byte == b'\n');
    Ok(output.stdout)
}
