//! Minimums by the local time of day.

use jiff::civil::{self, Date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_core::Time;

use crate::translate::terms::quoted;

const TIME_OF_DAY: &str = "^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$";
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// A replica that takes longer to start is not looked ahead for.
const MOST_DAYS: usize = 9;

/// Replicas are asked for early enough to be ready at the start.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ScheduleSpec {
    #[schemars(with = "i32", range(min = 1))]
    pub min_replicas: u32,
    /// As in 08:00.
    #[schemars(pattern(TIME_OF_DAY))]
    pub start: String,
    /// On the next day, unless it is after the start.
    #[schemars(pattern(TIME_OF_DAY))]
    pub end: String,
    /// As in Europe/Berlin. The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// On which it starts. With neither days nor dates, every day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub days: Option<Vec<Day>>,
    /// Further single days, as in 2027-11-26.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<String>>")]
    pub dates: Option<Vec<Date>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule(pub(super) Vec<Peak>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Peak {
    replicas: u32,
    /// By the local clock, from the midnight before the start.
    span: [SignedDuration; 2],
    zone: TimeZone,
    days: Vec<Day>,
    dates: Vec<Date>,
}

impl ScheduleSpec {
    pub(super) fn translate(&self, max_replicas: u32) -> Result<Peak, String> {
        if self.min_replicas > max_replicas {
            return Err("its minReplicas is above maxReplicas".into());
        }
        let (start, end) = (since_midnight(&self.start)?, since_midnight(&self.end)?);
        let name = self.time_zone.as_deref().unwrap_or("UTC");
        let unknown = |_| format!("{} is not a time zone such as Europe/Berlin", quoted(name));
        Ok(Peak {
            replicas: self.min_replicas,
            span: [start, if end > start { end } else { end + DAY }],
            zone: TimeZone::get(name).map_err(unknown)?,
            days: self.days.clone().unwrap_or_default(),
            dates: self.dates.clone().unwrap_or_default(),
        })
    }
}

fn since_midnight(text: &str) -> Result<SignedDuration, String> {
    match civil::Time::strptime("%H:%M", text) {
        Ok(time) => Ok(time.duration_since(civil::Time::midnight())),
        Err(_) if text == "24:00" => Ok(DAY),
        Err(_) => Err(format!("{} is not a time of day such as 08:00", quoted(text))),
    }
}

impl Schedule {
    /// The highest that is in force at any time from `from` to `to`; else zero.
    pub fn minimum(&self, from: Time, to: Time) -> u32 {
        let [from, to] = [from, to].map(|it| Timestamp::from_millisecond(it.0).unwrap_or_default());
        let in_force = self.0.iter().filter(|peak| peak.overlaps(from, to));
        in_force.map(|peak| peak.replicas).max().unwrap_or(0)
    }
}

impl Peak {
    fn overlaps(&self, from: Timestamp, to: Timestamp) -> bool {
        let [first, last] = [from, to].map(|moment| self.zone.to_datetime(moment).date());
        let days = std::iter::successors(first.yesterday().ok(), |day| day.tomorrow().ok());
        let days = days.take_while(|day| *day <= last).take(MOST_DAYS);
        days.filter(|day| self.starts_on(*day)).any(|day| {
            let midnight = day.to_datetime(civil::Time::midnight());
            let [start, end] =
                self.span.map(|it| self.zone.to_timestamp(midnight.saturating_add(it)));
            start.is_ok_and(|start| start <= to) && end.is_ok_and(|end| from < end)
        })
    }

    fn starts_on(&self, date: Date) -> bool {
        let weekday = date.weekday().to_monday_zero_offset();
        (self.days.is_empty() && self.dates.is_empty())
            || self.days.iter().any(|day| *day as i8 == weekday)
            || self.dates.contains(&date)
    }
}
