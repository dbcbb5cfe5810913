//! What can be set, through the API or the environment.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::report::{Options, Sort};

pub(crate) const INTERVALS: RangeInclusive<Duration> =
    Duration::from_micros(10)..=Duration::from_secs(1);

/// Where a profiler writes its text report when it ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ReportTo {
    /// Nowhere.
    #[default]
    Off,
    /// Standard error, in colour on a terminal.
    Stderr,
    /// A file; `%p` in its name stands for the process id.
    File(PathBuf),
}

impl ReportTo {
    pub(super) fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }
}

/// A profiler's settings. The global profiler takes them from the variables named here.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// Whether runs and spans are recorded (`STAGELIGHT`).
    pub enabled: bool,
    /// Whether single spans are kept, and compilations, runs, stages and tasks become spans
    /// (`STAGELIGHT_SPANS`).
    pub timeline: bool,
    /// How many of the newest spans the timeline keeps; 200,000 by default.
    pub timeline_capacity: usize,
    /// A fixed mean sampling interval, held to between 10 µs and 1 s (`STAGELIGHT_INTERVAL`). With
    /// `None` the rate follows need.
    pub interval: Option<Duration>,
    /// Where the text report goes when the profiler ends (`STAGELIGHT_REPORT`).
    pub report: ReportTo,
    /// The order of that report's rows (`STAGELIGHT_SORT`).
    pub sort: Sort,
    /// A file that the profile is saved to at least every two seconds and when the profiler ends; `%p` in
    /// its name stands for the process id (`STAGELIGHT_OUT`).
    pub output: Option<PathBuf>,
    /// Whether compiled code is named in `/tmp/perf-PID.map` (`STAGELIGHT_PERF_MAP`). The global
    /// profiler turns this on by itself under `perf record`.
    pub perf_map: bool,
}

impl Default for Settings {
    /// Enabled, and writing nothing.
    fn default() -> Self {
        Self {
            enabled: true,
            timeline: false,
            timeline_capacity: 200_000,
            interval: None,
            report: ReportTo::Off,
            sort: Sort::Tree,
            output: None,
            perf_map: false,
        }
    }
}

/// An environment variable with a value that means nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable}={value:?} is ignored: use {expected}")]
pub struct SettingError {
    variable: &'static str,
    value: OsString,
    expected: &'static str,
}

impl Settings {
    /// Changes the settings that the environment names, and returns the variables it had to ignore.
    pub fn read_environment(&mut self) -> Vec<SettingError> {
        self.read(|variable| std::env::var_os(variable))
    }

    pub(crate) fn report_options(&self) -> Options {
        Options { sort: self.sort, ..Options::default() }
    }

    /// Takes only the fields in which `after` differs from `before`, so that changes made by other
    /// threads meanwhile stay.
    pub(crate) fn take_changes(&mut self, before: &Self, after: Self) {
        macro_rules! take {
            ($($field:ident),*) => {
                let Self { $($field),* } = after;
                $(if $field != before.$field {
                    self.$field = $field;
                })*
            };
        }
        take!(enabled, timeline, timeline_capacity, interval, report, sort, output, perf_map);
    }

    fn read(&mut self, lookup: impl Fn(&str) -> Option<OsString>) -> Vec<SettingError> {
        let mut reader = Reader { lookup: &lookup, errors: Vec::new() };
        let enabled = reader.switch("STAGELIGHT");
        let timeline = reader.switch("STAGELIGHT_SPANS");
        let output = reader.path("STAGELIGHT_OUT", "a file's name, such as profile.json", |word| {
            parse_switch(word).is_some() || ["stdout", "stderr"].contains(&word)
        });
        self.enabled =
            enabled.unwrap_or(self.enabled || timeline == Some(true) || output.is_some());
        self.timeline = timeline.unwrap_or(self.timeline);
        self.output = output.or(self.output.take());
        // `perf record` sets this variable for the program that it starts.
        let is_under_perf = reader.value("PERF_BUILDID_DIR").is_some();
        self.perf_map =
            reader.switch("STAGELIGHT_PERF_MAP").unwrap_or(self.perf_map || is_under_perf);
        let sort = reader.parsed("STAGELIGHT_SORT", "tree, time or name", |word| word.parse().ok());
        self.sort = sort.unwrap_or(self.sort);
        let interval =
            reader.parsed("STAGELIGHT_INTERVAL", "a time from 10us to 1s, such as 250us", |word| {
                let word = word.replace(['µ', 'μ'], "u");
                humantime::parse_duration(&word)
                    .ok()
                    .filter(|interval| INTERVALS.contains(interval))
            });
        self.interval = interval.or(self.interval);
        let expected = "stderr, off, or a file's name such as /dev/stdout";
        if let Some(path) = reader.path("STAGELIGHT_REPORT", expected, |word| word == "stdout") {
            let word = path.to_string_lossy().to_lowercase();
            self.report = match parse_switch(&word).or((word == "stderr").then_some(true)) {
                Some(true) => ReportTo::Stderr,
                Some(false) => ReportTo::Off,
                None => ReportTo::File(path),
            };
        }
        reader.errors
    }
}

struct Reader<'a> {
    lookup: &'a dyn Fn(&str) -> Option<OsString>,
    errors: Vec<SettingError>,
}

impl Reader<'_> {
    /// The value without surrounding space, unless nothing is left.
    fn value(&self, variable: &str) -> Option<OsString> {
        let value = (self.lookup)(variable)?;
        let value = value.to_str().map(|text| text.trim().into()).unwrap_or(value);
        (!value.is_empty()).then_some(value)
    }

    /// Reads a file's name, but refuses a word such as `off`, which was surely not meant as one.
    fn path(
        &mut self,
        variable: &'static str,
        expected: &'static str,
        is_mistake: fn(&str) -> bool,
    ) -> Option<PathBuf> {
        self.parsed(variable, expected, |word| (!is_mistake(word)).then_some(()))?;
        self.value(variable).map(PathBuf::from)
    }

    fn parsed<T>(
        &mut self,
        variable: &'static str,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let value = self.value(variable)?;
        let parsed = parse(&value.to_string_lossy().to_lowercase());
        self.errors.extend(parsed.is_none().then_some(SettingError { variable, value, expected }));
        parsed
    }

    fn switch(&mut self, variable: &'static str) -> Option<bool> {
        self.parsed(variable, "1, on, true or yes; or 0, off, false or no", parse_switch)
    }
}

fn parse_switch(word: &str) -> Option<bool> {
    match word {
        "1" | "on" | "true" | "yes" => Some(true),
        "0" | "off" | "false" | "no" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> (Settings, Vec<String>) {
        let mut settings = Settings { enabled: false, ..Settings::default() };
        let lookup =
            |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        let errors = settings.read(lookup);
        (settings, errors.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn switches_take_any_case_and_spacing() {
        for (value, on) in
            [("1", true), (" Yes\r\n", true), ("ON", true), ("False", false), (" ", false)]
        {
            let (settings, errors) = read(&[("STAGELIGHT", value)]);
            assert_eq!((settings.enabled, errors.len()), (on, 0), "{value:?}");
        }
    }

    #[test]
    fn a_file_or_the_timeline_turns_profiling_on_unless_it_is_off() {
        for variable in [("STAGELIGHT_OUT", "profile.json"), ("STAGELIGHT_SPANS", "on")] {
            assert!(read(&[variable]).0.enabled);
            assert!(!read(&[variable, ("STAGELIGHT", "off")]).0.enabled);
        }
    }

    #[test]
    fn intervals_are_read_as_people_type_them() {
        for value in ["250us", "250 US", "250µs", "250μs", "0.25ms"] {
            let interval = read(&[("STAGELIGHT_INTERVAL", value)]).0.interval;
            assert_eq!(interval, Some(Duration::from_micros(250)), "{value}");
        }
    }

    #[test]
    fn a_bad_value_gets_one_message_with_the_good_ones() {
        let (_, errors) = read(&[("STAGELIGHT", "maybe"), ("STAGELIGHT_INTERVAL", "250")]);
        assert_eq!(
            errors,
            [
                r#"STAGELIGHT="maybe" is ignored: use 1, on, true or yes; or 0, off, false or no"#,
                r#"STAGELIGHT_INTERVAL="250" is ignored: use a time from 10us to 1s, such as 250us"#,
            ]
        );
    }

    #[test]
    fn a_switch_or_a_stream_is_not_taken_for_a_file() {
        for variable in [("STAGELIGHT_OUT", "Off"), ("STAGELIGHT_REPORT", "stdout")] {
            let (settings, errors) = read(&[variable]);
            assert_eq!((settings, errors.len()), (read(&[]).0, 1), "{variable:?}");
        }
    }

    #[test]
    fn the_report_goes_to_stderr_nowhere_or_a_file() {
        let report = |value| read(&[("STAGELIGHT_REPORT", value)]).0.report;
        assert_eq!(report("StdErr"), ReportTo::Stderr);
        assert_eq!(report("OFF"), ReportTo::Off);
        assert_eq!(report("Report.txt"), ReportTo::File("Report.txt".into()));
    }
}
