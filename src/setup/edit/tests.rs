use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;

use super::*;

struct Fixture {
    folder: TempDir,
    edit: Edit,
}

impl Fixture {
    fn new(name: &str, text: Option<&str>) -> Self {
        let folder = TempDir::new().unwrap();
        let changes = vec![Change::append(&["plugin"], "ours"), Change::set(&["env", "SHELL"], "tend")];
        let fixture = Self { edit: Edit { path: folder.path().join(name), changes }, folder };
        text.inspect(|text| fixture.write(text));
        fixture
    }

    fn apply(&self) -> Vec<String> {
        self.edit.apply(&self.folder.path().join("receipts"), false).unwrap().changes
    }

    fn remove(&self) -> Vec<String> {
        self.edit.remove(&self.folder.path().join("receipts"), false).unwrap().changes
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.edit.path).unwrap()
    }

    fn write(&self, text: &str) {
        fs::write(&self.edit.path, text).unwrap();
    }
}

const JSON: &str =
    "{\n\t// note\n\t\"plugin\": [\"theirs\",],\n\t\"env\": { \"SHELL\": \"zsh\" }, // why\n}\n";
const TOML: &str = "# note\nplugin = [\"theirs\"]\n\n[env]\nSHELL = \"zsh\" # why\n";

#[test]
fn removal_restores_every_byte() {
    for (name, text) in [("a.json", JSON), ("a.toml", TOML)] {
        for original in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n")), String::new()] {
            let file = Fixture::new(name, Some(&original));
            assert_eq!(file.apply(), ["+ plugin[]: \"ours\"", "+ env.SHELL: \"tend\""]);
            let applied = file.text();
            assert!(file.edit.is_applied().unwrap());
            for kept in ["note", "why", "theirs", "\u{feff}", "\r\n"] {
                assert_eq!(applied.contains(kept), original.contains(kept), "{kept:?} in {applied:?}");
            }
            assert_eq!((file.apply(), file.text()), (vec![], applied));
            assert_eq!((file.remove().len(), file.text()), (2, original));
            assert!(file.remove().is_empty());
        }
    }
}

#[test]
fn removal_keeps_later_edits_and_restores_the_earlier_value() {
    for (name, text) in [("a.json", JSON.replace(",]", "]").as_str()), ("a.toml", TOML)] {
        let file = Fixture::new(name, Some(text));
        file.apply();
        file.write(&file.text().replace("theirs", "newer"));
        file.remove();
        assert_eq!(file.text(), text.replace("theirs", "newer"));
    }
}

#[test]
fn a_value_that_the_user_has_changed_since_is_theirs() {
    let file = Fixture::new("a.json", Some("{}"));
    file.apply();
    file.write(&file.text().replace("tend", "fish"));
    file.remove();
    assert_eq!(serde_json::from_str::<Value>(&file.text()).unwrap(), json!({"env": {"SHELL": "fish"}}));
}

#[test]
fn a_file_and_folders_made_for_us_are_removed() {
    let file = Fixture::new("host/agent/a.json", None);
    file.apply();
    assert!(file.edit.is_applied().unwrap());
    file.remove();
    assert!(!file.folder.path().join("host").exists());
}

#[test]
fn a_later_setup_replaces_the_entries_of_an_earlier_one() {
    let mut file = Fixture::new("a.json", Some(JSON));
    file.apply();
    file.edit.changes[0] = Change::append(&["plugin"], "moved");
    assert_eq!(file.apply(), ["- plugin[]: \"ours\"", "+ plugin[]: \"moved\""]);
    file.remove();
    assert_eq!(file.text(), JSON);
}

#[test]
fn a_linked_file_stays_linked_with_its_permissions() {
    let file = Fixture::new("a.json", None);
    let target = file.folder.path().join("dotfile");
    fs::write(&target, "{}").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &file.edit.path).unwrap();
    file.apply();
    assert!(file.edit.path.is_symlink());
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_file_that_cannot_be_understood_is_left_alone() {
    let cases = [
        ("a.json", "{\n\"plugin\": [", "a.json:2"),
        ("a.json", "{\"plugin\": 1}", "not a list"),
        ("a.toml", "env = 1", "not a table"),
    ];
    for (name, text, cause) in cases {
        let file = Fixture::new(name, Some(text));
        let error = file.edit.apply(file.folder.path(), false).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
        assert_eq!(file.text(), text);
    }
}
