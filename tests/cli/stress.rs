//! Hosts that share one store start, kill, wait and switch sessions at random, while their
//! supervisors, keepers, guards and the hosts themselves are killed.
//!
//! A longer run: `TEND_STRESS=JOBS[,SEED] cargo test --test cli stress -- --nocapture`. The seed
//! fixes each host's choices; how the hosts interleave is up to the machine.

#![cfg(target_os = "linux")]

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Output;
use std::time::{Duration, Instant};

use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::json;
use tend::job::{EndedBy, Job, Report};
use tend::os::{self, Identity, Interest, Liveness, Process, Role, Signal};

use crate::fake_host::FakeHost;
use crate::puppet::{Stage, await_exit, kill_at_once, parent_of};
use crate::support::Home;

/// Shell text that runs until it is stopped. `@` blocks for as long as the test lives.
const ENDLESS: [&str; 5] =
    ["@", "@ & @", "setsid @ & wait", "trap '' TERM; @; true", "(setsid @ &); env -i /usr/bin/@; true"];

/// A session and a job's id in it.
type Name = (String, String);

#[derive(Default)]
struct Tally {
    jobs: usize,
    kills: BTreeMap<&'static str, usize>,
    /// How often the model was told of each job.
    told: HashMap<Name, usize>,
    /// Jobs whose result the model fetched by itself before it was told.
    fetched: HashSet<Name>,
    /// The exit code of each job that ends by itself.
    codes: HashMap<Name, i32>,
    keepers_killed: HashSet<Identity>,
}

/// Plays one host after another.
struct Player<'a> {
    home: &'a Home,
    number: usize,
    random: fastrand::Rng,
    stage: Stage,
    host: FakeHost,
    is_guarded: bool,
    sessions: Vec<String>,
    /// Every job of this player holds this pipe open, and writes its serial number to it.
    pipe_path: PathBuf,
    pipe: File,
    serials: Vec<u8>,
    endless: Vec<String>,
    brief: Vec<String>,
    tally: Tally,
}

impl<'a> Player<'a> {
    fn new(home: &'a Home, number: usize, seed: u64) -> Self {
        let pipe_path = home.path().join(format!("pipe{number}"));
        mkfifoat(CWD, &pipe_path, Mode::RWXU).unwrap();
        let pipe = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&pipe_path).unwrap();
        let (mut stage, session) = (Stage::new(home), format!("s{number}-0"));
        Self {
            host: Self::launch(home, &mut stage, &session, true),
            is_guarded: true,
            home,
            number,
            random: fastrand::Rng::with_seed(seed * 1000 + number as u64),
            stage,
            sessions: vec![session],
            pipe_path,
            pipe,
            serials: Vec::new(),
            endless: Vec::new(),
            brief: Vec::new(),
            tally: Tally::default(),
        }
    }

    fn launch(home: &Home, stage: &mut Stage, session: &str, is_guarded: bool) -> FakeHost {
        let mut launcher = home.program("env");
        launcher.args(if is_guarded { &["tend", "guard", "--"][..] } else { &[] });
        FakeHost::start(home, launcher, stage, session)
    }

    fn play(mut self, jobs: usize) -> Tally {
        while self.tally.jobs < jobs {
            match self.random.u32(..100) {
                0..12 => self.run_in_front(),
                12..42 => self.start_brief(),
                42..58 => self.start_endless(),
                58..62 => self.leave_something_running(),
                62..69 => self.kill_job(),
                69..76 => self.wait_for_job(),
                76..90 => drop(self.deliver()),
                90..94 => self.switch_session(),
                94..96 => self.kill_keeper(),
                96..98 => self.kill_supervisor(),
                _ => self.kill_host_or_guard(),
            }
        }
        for session in self.sessions.clone() {
            self.close();
            self.host.open(&session);
            while self.deliver() {}
        }
        self.close();
        let serials: Vec<_> = str::from_utf8(&self.serials).unwrap().lines().collect();
        assert_eq!(serials.len(), serials.iter().collect::<HashSet<_>>().len(), "a command ran twice");
        self.host.quit();
        self.tally
    }

    fn command(&mut self, text: &str) -> String {
        self.tally.jobs += 1;
        let text = text.replace('@', "flock -s gate true");
        format!("exec 9>{}; echo {} >&9; {text}", self.pipe_path.display(), self.tally.jobs)
    }

    fn name(&self, id: &str) -> Name {
        (self.host.session.clone(), id.to_owned())
    }

    /// Runs `tend` as the model would.
    fn tend(&self, args: &[&str]) -> Output {
        self.host.plugin.command(self.home, args).output().unwrap()
    }

    fn start(&mut self, text: &str, background: bool) -> String {
        let command = self.command(text);
        let result = self.host.run(&command, background);
        result["job_id"].as_str().unwrap_or_else(|| panic!("no job: {result}")).to_owned()
    }

    fn run_in_front(&mut self) {
        let command = self.command("echo out; exit 3");
        let result = self.host.run(&command, false);
        assert_eq!(
            (&result["exit_code"], result["output"].as_str().map(str::trim)),
            (&json!(3), Some("out"))
        );
    }

    fn start_brief(&mut self) {
        let (code, pause) = (self.random.i32(0..4), self.random.u32(..3));
        let id = self.start(&format!("sleep 0.0{pause}; exit {code}"), true);
        self.tally.codes.insert(self.name(&id), code);
        self.brief.push(id);
    }

    fn start_endless(&mut self) {
        let text = self.random.choice(ENDLESS).unwrap();
        let id = self.start(text, true);
        self.endless.push(id);
    }

    fn leave_something_running(&mut self) {
        let id = self.start("setsid @ &", false);
        self.endless.push(id);
    }

    fn pick(random: &mut fastrand::Rng, ids: &mut Vec<String>) -> Option<String> {
        (!ids.is_empty()).then(|| ids.swap_remove(random.usize(..ids.len())))
    }

    fn record(&self, id: &str) -> Job {
        let sql = format!("SELECT record FROM jobs WHERE session = '{}' AND id = '{id}'", self.host.session);
        records(self.home, &sql).remove(0)
    }

    fn kill_job(&mut self) {
        let Some(id) = Self::pick(&mut self.random, &mut self.endless) else { return };
        assert!(self.record(&id).is_running(), "{:?} was ended by someone else", self.record(&id));
        let output = self.tend(&["kill", &id]);
        assert!(output.status.success() && !self.record(&id).is_running(), "{output:?}");
        self.note_fetched(&id);
    }

    fn wait_for_job(&mut self) {
        let Some(id) = Self::pick(&mut self.random, &mut self.brief) else { return };
        let output = self.tend(&["wait", &id]);
        let job = self.record(&id);
        if !self.tally.keepers_killed.contains(&job.keeper) {
            assert_eq!(output.status.code(), self.tally.codes.get(&self.name(&id)).copied(), "{output:?}");
        }
        self.note_fetched(&id);
    }

    fn note_fetched(&mut self, id: &str) {
        if !self.tally.told.contains_key(&self.name(id)) {
            self.tally.fetched.insert(self.name(id));
        }
    }

    /// False if nothing was waiting.
    fn deliver(&mut self) -> bool {
        let delivery = self.host.ask(json!({"type": "take", "seen": [], "only_waking": false}));
        // Hosts sometimes drop a message before the model has seen it.
        if !delivery.is_null() && self.random.u32(..5) > 0 {
            self.host.ask(json!({"type": "confirm", "notices": delivery["notices"]}));
            for card in delivery["cards"].as_array().unwrap() {
                *self.tally.told.entry(self.name(card["jobId"].as_str().unwrap())).or_default() += 1;
            }
        }
        !delivery.is_null()
    }

    fn assert_endless_jobs_run(&mut self) {
        for id in &self.endless {
            let job = self.record(id);
            assert!(
                job.is_running() && job.keeper.liveness() == Liveness::Alive,
                "ended by someone else: {job:?}"
            );
        }
    }

    /// Waits until no process holds the pipe open.
    fn await_no_process(&mut self) {
        let deadline = Some(Instant::now() + Duration::from_secs(30));
        while self.pipe.read_to_end(&mut self.serials).is_err() {
            let is_ready = os::poll(&[(self.pipe.as_fd(), Interest::Read)], deadline)[0].read;
            assert!(is_ready, "player {} leaked one of {:?}", self.number, processes_of(self.home));
        }
        (self.endless, self.brief) = Default::default();
    }

    fn close(&mut self) {
        self.assert_endless_jobs_run();
        self.host.ask(json!({"type": "close", "reason": "new"}));
        self.await_no_process();
        self.host.plugin.events.clear();
    }

    fn next_session(&mut self) -> String {
        if self.random.bool() {
            self.sessions.push(format!("s{}-{}", self.number, self.sessions.len()));
        }
        self.sessions[self.random.usize(self.sessions.len().saturating_sub(3)..self.sessions.len())].clone()
    }

    fn switch_session(&mut self) {
        self.close();
        let session = self.next_session();
        self.host.open(&session);
    }

    /// Sends a request whose reply nobody will read, so that a kill finds work under way.
    fn start_in_flight(&mut self) {
        let text = self.random.choice(ENDLESS).unwrap();
        let command = self.command(text);
        self.host.plugin.send(self.host.run_request(&command, self.random.bool()));
        let moment = Instant::now() + Duration::from_micros(self.random.u64(..4000));
        os::poll(&[], Some(moment));
    }

    fn count_kill(&mut self, victim: &'static str) {
        *self.tally.kills.entry(victim).or_default() += 1;
    }

    fn kill_keeper(&mut self) {
        let ids = if self.random.bool() { &mut self.endless } else { &mut self.brief };
        let Some(id) = Self::pick(&mut self.random, ids) else { return };
        let keeper = self.record(&id).keeper;
        if keeper.signal(Signal::KILL).unwrap() {
            self.tally.keepers_killed.insert(keeper);
            self.count_kill("keeper");
        }
    }

    fn kill_supervisor(&mut self) {
        self.start_in_flight();
        assert!(self.host.supervisor.signal(Signal::KILL).unwrap());
        await_exit(self.host.supervisor);
        self.host.replace_supervisor(self.home);
        self.count_kill("supervisor");
    }

    fn kill_host_or_guard(&mut self) {
        self.assert_endless_jobs_run();
        let (host, inner) = (self.host.puppet.identity, self.host.puppet.parent());
        let choice = if self.is_guarded { self.random.u32(..5) } else { self.random.u32(..2) };
        let outer = parent_of(inner);
        self.start_in_flight();
        let (victim, processes) = match choice {
            0 => ("host", vec![host]),
            1 => ("host and supervisor", vec![host, self.host.supervisor]),
            2 => ("outer guard", vec![outer]),
            3 => ("inner guard and host", vec![inner, host]),
            _ => ("both guards", vec![inner, outer]),
        };
        kill_at_once(&processes);
        self.count_kill(victim);
        if victim == "both guards" {
            assert!(self.home.program("tend").arg("list").output().unwrap().status.success());
        }
        self.host.puppet.await_end();
        self.host.launcher.wait().unwrap();
        await_exit(self.host.supervisor);
        if victim == "host and supervisor" && !self.is_guarded && !self.tally.keepers_killed.is_empty() {
            // A keeper killed just before has lost every net. The next start ends what it left.
            FakeHost::start(self.home, self.home.program("env"), &mut self.stage, "next").quit();
        }
        self.await_no_process();
        let session = self.next_session();
        self.is_guarded = self.random.u32(..4) > 0;
        self.host = Self::launch(self.home, &mut self.stage, &session, self.is_guarded);
    }
}

pub fn open_store(home: &Home) -> rusqlite::Connection {
    rusqlite::Connection::open_with_flags(
        home.state().join("tend.db"),
        rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
    )
    .unwrap()
}

fn records(home: &Home, sql: &str) -> Vec<Job> {
    let store = open_store(home);
    let mut query = store.prepare(sql).unwrap();
    let texts = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    texts.map(|text| serde_json::from_str(&text.unwrap()).unwrap()).collect()
}

/// Every process with this home.
fn processes_of(home: &Home) -> Vec<Process> {
    let all = os::all_pids().unwrap().into_iter().filter_map(|pid| Process::of(pid).ok());
    all.filter(|process| process.variable("HOME").is_some_and(|its| home.path().as_os_str() == its.as_str()))
        .collect()
}

fn check_records(home: &Home, tallies: &[Tally]) -> usize {
    let verdict: String = open_store(home).query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
    let jobs = records(home, "SELECT record FROM jobs");
    for job in &jobs {
        let name = (job.scope.session.clone(), job.id.0.clone());
        let tally = &tallies[name.0[1..].split('-').next().unwrap().parse::<usize>().unwrap()];
        let ending = job.ending.as_ref().unwrap_or_else(|| panic!("stuck as running: {job:?}"));
        assert!(ending.by != EndedBy::KeeperDied || tally.keepers_killed.contains(&job.keeper), "{job:?}");
        if let (EndedBy::Itself, Some(&code)) = (ending.by, tally.codes.get(&name)) {
            assert_eq!(ending.exit.map(|exit| exit.code()), Some(code), "{job:?}");
        }
        let due = usize::from(job.report != Report::Never && !tally.fetched.contains(&name));
        assert_eq!(tally.told.get(&name).copied().unwrap_or(0), due, "notices of {job:?}");
    }
    jobs.len()
}

fn stress(players: usize, jobs: usize, seed: u64) {
    let home = Home::new();
    home.configure(json!({"guard": {"term_grace_ms": 30, "kill_verify_ms": 10000}}));
    let gate = File::create(home.path().join("gate")).unwrap();
    gate.lock().unwrap();
    let mut stage = Stage::new(&home);
    let mut onlooker = home.program("env").args(stage.argv("bystander")).spawn().unwrap();
    let mut bystander = stage.meet("bystander");
    bystander.ask("catch('TERM', 'HUP', 'INT', 'CONT', 'USR2')");

    let started = Instant::now();
    let tallies: Vec<Tally> = std::thread::scope(|scope| {
        let home = &home;
        let play = |number| scope.spawn(move || Player::new(home, number, seed).play(jobs.div_ceil(players)));
        (0..players).map(play).collect::<Vec<_>>().into_iter().map(|player| player.join().unwrap()).collect()
    });

    bystander.identity.signal(Signal::USR2).unwrap();
    assert_eq!(bystander.ask("caught_until('USR2')"), "USR2");
    drop(bystander);
    onlooker.wait().unwrap();
    // A keeper may still be on its way out after its last record.
    let is_keeper = |process: &Process| matches!(process.role(), Some(Role::Keeper | Role::Job));
    processes_of(&home).into_iter().filter(is_keeper).for_each(|keeper| await_exit(keeper.identity));
    assert_eq!(processes_of(&home), []);
    assert_eq!(fs::read_dir(home.state().join("guards")).unwrap().count(), 0);
    let recorded = check_records(&home, &tallies);

    let mut kills = BTreeMap::<_, usize>::new();
    tallies
        .iter()
        .flat_map(|tally| &tally.kills)
        .for_each(|(victim, count)| *kills.entry(victim).or_default() += count);
    let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    let (jobs, notices, seconds) =
        (total(|tally| tally.jobs), total(|tally| tally.told.len()), started.elapsed().as_secs());
    println!("seed {seed}: {jobs} commands, {recorded} records, {notices} notices in {seconds} s");
    println!("{} kills: {kills:?}", kills.values().sum::<usize>());
}

#[test]
fn random_work_and_kills_leak_nothing_and_tell_each_result_once() {
    let wanted = std::env::var("TEND_STRESS").unwrap_or_else(|_| "400".into());
    let (jobs, seed) = wanted.split_once(',').unwrap_or((&wanted, "1"));
    stress(4, jobs.parse().unwrap(), seed.parse().unwrap());
}

#[test]
fn twenty_hosts_share_one_store() {
    stress(20, 200, 2);
}
