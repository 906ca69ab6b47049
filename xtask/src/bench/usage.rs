//! A process's CPU time and memory, from Linux's /proc.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use windlass_testbed::Process;
use windlass_testbed::objects::Object;

/// The unit of times in /proc (`USER_HZ`).
const TICK: Duration = Duration::from_millis(10);

fn read(pid: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{pid}/{file}");
    fs::read_to_string(&path).with_context(|| format!("reading {path}; the benchmarks need Linux"))
}

/// User and system time, over all threads.
pub fn cpu(pid: u32) -> Result<Duration> {
    let stat = read(pid, "stat")?;
    let (_, after_name) = stat.rsplit_once(')').context("unexpected /proc/PID/stat")?;
    let ticks = after_name
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(str::parse::<u32>)
        .sum::<Result<u32, _>>()?;
    Ok(TICK * ticks)
}

/// The share of one core that it uses over the coming `period`.
pub async fn load(process: &Process, period: Duration) -> Result<f64> {
    let (start, before) = (Instant::now(), cpu(process.id())?);
    sleep(period).await;
    Ok((cpu(process.id())? - before).div_duration_f64(start.elapsed()))
}

pub fn peak_mib(pid: u32) -> Result<u64> {
    mib(pid, "VmHWM:")
}

pub fn resident_mib(pid: u32) -> Result<u64> {
    mib(pid, "VmRSS:")
}

fn mib(pid: u32, field: &str) -> Result<u64> {
    let status = read(pid, "status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    Ok(kib.context("unexpected /proc/PID/status")?.parse::<u64>()? / 1024)
}

pub struct Measured {
    pub printed: Value,
    pub seconds: f64,
    pub cpu: Duration,
    pub peak_mib: u64,
}

/// Runs a command of the `windlass` beside this program to its end, with `-o json`.
pub fn measure(args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Measured> {
    let result = tempfile::NamedTempFile::new()?;
    let mut command = Command::new(std::env::current_exe()?.with_file_name("windlass"));
    command.args(args).args(["-o", "json"]).stdout(File::create(&result)?);
    let (start, mut child) = (Instant::now(), command.spawn()?);
    let (mut used, mut peak) = (Duration::ZERO, 0);
    let status = loop {
        // The figures go away with the process, so the last sample stands.
        used = cpu(child.id()).unwrap_or(used);
        peak = peak_mib(child.id()).unwrap_or(peak);
        match child.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    };
    let seconds = start.elapsed().as_secs_f64();
    // 1 is for findings.
    ensure!(matches!(status.code(), Some(0 | 1)), "windlass ended with {status}");
    let printed = serde_json::from_slice(&fs::read(result)?)?;
    Ok(Measured { printed, seconds, cpu: used, peak_mib: peak })
}

/// What `windlass simulate` prints for these objects.
pub fn simulate(objects: &[Object], options: &[&str]) -> Result<Value> {
    let input = tempfile::NamedTempFile::new()?;
    fs::write(&input, objects.iter().map(|object| format!("{object}\n")).collect::<String>())?;
    Ok(measure([&["simulate", &*input.path().to_string_lossy()][..], options].concat())?.printed)
}
