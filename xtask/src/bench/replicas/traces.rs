//! Public traces as demand in each minute. A sample holds until the next.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// Every trace is scaled to need this many replicas on average.
const MEAN_REPLICAS: f64 = 20.0;

#[derive(Clone, Copy)]
pub enum Form {
    /// A time and a value in each row.
    Samples,
    /// A request in each row, counted over this many minutes.
    Requests(usize),
    /// Instances with the seconds at which they were created and deleted.
    Instances,
}

pub struct Trace {
    /// Since the Unix epoch.
    pub first_minute: i64,
    pub demand: Vec<f64>,
}

impl Trace {
    pub fn read(folder: &Path, file: &str, form: Form) -> Result<Self> {
        let path = find(folder, file)?;
        let rows: Vec<_> = csv::Reader::from_path(&path)?.records().collect::<Result<_, _>>()?;
        let minute = |row: &csv::StringRecord| -> Result<i64> {
            Ok(Offset::UTC.to_timestamp(row[0].parse::<DateTime>()?)?.as_second() / 60)
        };
        let (first_minute, mut demand) = match form {
            Form::Samples => {
                let first = minute(rows.first().context("no rows")?)?;
                let mut demand = Vec::new();
                for pair in rows.windows(2) {
                    demand.resize((minute(&pair[1])? - first).try_into()?, pair[0][1].parse()?);
                }
                (first, demand)
            }
            Form::Requests(span) => {
                let bucket = |row| Ok(minute(row)? / span as i64);
                let buckets = rows.iter().map(bucket).collect::<Result<Vec<_>>>()?;
                // The first and the last are incomplete.
                let first = buckets.iter().min().context("no rows")? + 1;
                let last = buckets.iter().max().context("no rows")?;
                let mut demand = vec![0.0; usize::try_from(last - first)? * span];
                for bucket in buckets.iter().filter(|bucket| (first..*last).contains(bucket)) {
                    let minutes = &mut demand[(bucket - first) as usize * span..][..span];
                    minutes.iter_mut().for_each(|count| *count += 1.0);
                }
                (first * span as i64, demand)
            }
            Form::Instances => {
                let minute = |cell: &str| cell.parse().ok().map(|it: f64| (it / 60.0) as usize);
                let with_gpu = rows.iter().filter(|row| &row[1] == "HN");
                let lives: Vec<_> =
                    with_gpu.map(|row| (minute(&row[14]), minute(&row[16]))).collect();
                let end =
                    lives.iter().filter_map(|(_, deleted)| *deleted).max().context("no rows")?;
                let mut demand = vec![0.0; end];
                for (created, deleted) in lives {
                    let alive = demand.iter_mut().take(deleted.unwrap_or(end));
                    alive.skip(created.unwrap_or(0)).for_each(|count| *count += 1.0);
                }
                (0, demand)
            }
        };
        let scale = MEAN_REPLICAS * demand.len() as f64 / demand.iter().sum::<f64>();
        demand.iter_mut().for_each(|demand| *demand *= scale);
        Ok(Self { first_minute, demand })
    }

    /// The minutes that are not scored: a week, or a quarter of a trace that is shorter.
    pub fn learning(&self) -> usize {
        const WEEK: usize = 7 * 1440;
        if self.demand.len() > WEEK { WEEK } else { self.demand.len() / 4 }
    }

    pub fn peak(&self) -> f64 {
        self.demand.iter().copied().fold(0.0, f64::max)
    }
}

/// In the folder, or in one of its own.
fn find(folder: &Path, file: &str) -> Result<PathBuf> {
    let inner = fs::read_dir(folder)?.flatten().map(|entry| entry.path().join(file));
    let mut places = [folder.join(file)].into_iter().chain(inner);
    places.find(|path| path.is_file()).with_context(|| format!("no {file} in {}", folder.display()))
}
