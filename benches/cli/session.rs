use std::process::Command;

use crate::support::{Home, Plugin};

impl Plugin {
    /// `tend` as the model of this plugin's session would run it.
    pub fn command(&self, home: &Home, args: &[&str]) -> Command {
        let mut command = home.command(args);
        command.envs(
            self.variables.as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())),
        );
        command
    }
}
