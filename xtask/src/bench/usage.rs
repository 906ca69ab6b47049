//! A process's CPU time and memory, from Linux's /proc.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};
use windlass_testbed::Process;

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
    let status = read(pid, "status")?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(kib.context("unexpected /proc/PID/status")?.parse::<u64>()? / 1024)
}
