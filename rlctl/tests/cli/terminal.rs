//! `rlctl` in a real terminal of 80 by 24, under a tmux server of its own.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// The shell outlives the program, to tell its exit status and the state of the terminal.
const SCRIPT: &str = r#"
before=$(stty -g)
sh -c 'echo $$ >pid; exec "$@"' sh "$@"
status=$?
[ "$(stty -g)" = "$before" ] && echo "exit $status, modes restored"
exec cat
"#;

pub struct Terminal(TempDir);

impl Terminal {
    /// `settings` are those of the environment, such as `NO_COLOR=1`.
    pub fn open(settings: &[&str], url: &str, arguments: &[&str]) -> Self {
        let terminal = Self(tempfile::tempdir().unwrap());
        fs::write(terminal.0.path().join("script"), SCRIPT).unwrap();
        let session = ["new-session", "-d", "-x", "80", "-y", "24", "sh", "script", "env"];
        let program = [env!("CARGO_BIN_EXE_rlctl"), "--url", url];
        terminal.tmux(&[&session, &["NO_COLOR="][..], settings, &program, arguments].concat());
        terminal
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        let output = self.command().args(arguments).output().expect("tmux");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Waits for the screen to hold `part`, taking any run of spaces as one, and returns it so.
    #[track_caller]
    pub fn shows(&self, part: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]);
            let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
            let squeezed: String = screen.lines().map(words).collect();
            if squeezed.contains(part) {
                return squeezed;
            }
            let has_exited = screen.contains("modes restored");
            assert!(!has_exited && Instant::now() < deadline, "no {part:?} in\n{screen}");
            sleep(Duration::from_millis(50));
        }
    }

    /// The screen, with the escape sequences of its colours.
    pub fn styled(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e", "-N"])
    }

    pub fn pid(&self) -> String {
        fs::read_to_string(self.0.path().join("pid")).unwrap().trim().into()
    }

    fn command(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.current_dir(&self.0).env("LC_ALL", "C.UTF-8").args(["-u", "-f", "/dev/null", "-S"]);
        tmux.arg(self.0.path().join("socket"));
        tmux
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.command().arg("kill-server").output();
    }
}
