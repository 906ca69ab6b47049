//! Child processes and scratch folders that do not outlive their owner, however it ends.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::until;

/// A shell that runs a command when this process dies without running destructors, which closes the
/// shell's input.
struct Undertaker(Child);

impl Undertaker {
    fn new(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "sh"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0) // out of Ctrl-C's reach
            .spawn()?;
        Ok(Self(shell))
    }
}

impl Drop for Undertaker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary folder that is removed even if this process is killed.
pub(crate) struct Scratch {
    folder: TempDir,
    _undertaker: Undertaker,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("windlass-testbed-").tempdir()?;
        // The pause lets the processes that write there die first.
        let _undertaker = Undertaker::new(r#"sleep 1; rm -rf -- "$1""#, folder.path())?;
        Ok(Self { folder, _undertaker })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A running program, killed on drop. Both of its output streams go to a log.
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    /// Dismissed once the child is reaped, because its ID may then be reused.
    undertaker: Option<Undertaker>,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command, log_folder: &Path) -> Result<Self> {
        let name = Path::new(command.get_program())
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let (file, log): (File, _) = tempfile::Builder::new()
            .prefix(&format!("{name}-"))
            .suffix(".log")
            .tempfile_in(log_folder)?
            .keep()?;
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .process_group(0)
            .spawn()
            .with_context(|| format!("starting {}", command.get_program().display()))?;
        let mut process = Self { name, child, log, undertaker: None };
        process.undertaker = Some(Undertaker::new(r#"kill -9 "$1""#, process.id().to_string())?);
        Ok(process)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// Everything that it has printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self, lines: usize) -> String {
        let log = self.log();
        let all: Vec<_> = log.lines().collect();
        all[all.len().saturating_sub(lines)..].join("\n")
    }

    pub async fn wait_for_log(&self, text: &str) -> Result<()> {
        until(&format!("{} logs {text:?}", self.name), async || {
            Ok(self.log().contains(text).then_some(()))
        })
        .await
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        self.undertaker.take_if(|_| status.is_some());
        Ok(status)
    }

    /// Fails, with the end of the log, if it has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.exit_status()? {
            Some(status) => bail!("{} ended ({status}):\n{}", self.name, self.log_tail(20)),
            None => Ok(()),
        }
    }

    pub async fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        until(&format!("{} exits", self.name), async || self.exit_status()).await
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.wait_for_exit().await
    }

    /// Sends SIGKILL and waits for the exit.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.undertaker = None;
        let _ = self.child.wait();
    }

    /// Freezes it with SIGSTOP, as a stalled machine would.
    pub fn pause(&mut self) -> Result<()> {
        self.signal(Signal::STOP)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        self.ensure_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[tokio::test]
    async fn a_child_is_killed_when_its_owner_dies() -> Result<()> {
        let scratch = Scratch::new()?;
        let mut process = Process::spawn(Command::new("sleep").arg("600"), scratch.path())?;
        // All that the undertaker sees of its owner's death.
        process.undertaker.as_mut().unwrap().0.stdin = None;
        assert_eq!(process.wait_for_exit().await?.signal(), Some(9));
        Ok(())
    }
}
