//! One line on stderr for each call and event.

pub mod text;
mod writer;

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use parking_lot::Mutex;
use prometheus::IntCounter;

use self::writer::Writer;
use crate::{
    report::{Event, Level, Notice, Report, Sink},
    text::json_line,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub level: Level,
    pub format: Format,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            level: Level::Info,
            format: if io::stderr().is_terminal() { Format::Text } else { Format::Json },
        }
    }
}

pub struct Log {
    level: Mutex<Level>,
    style: Style,
    writer: Writer,
}

#[derive(Clone, Copy)]
struct Style {
    format: Format,
    has_color: bool,
}

impl Style {
    fn line<T: serde::Serialize>(self, record: &T, as_text: fn(&T) -> String) -> String {
        match self.format {
            Format::Json => json_line(record),
            Format::Text if self.has_color => as_text(record) + "\n",
            Format::Text => format!("{}\n", anstream::adapter::strip_str(&as_text(record))),
        }
    }
}

impl Log {
    pub fn start(settings: Settings, instance: Arc<str>, dropped: IntCounter) -> io::Result<Self> {
        let has_color = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
        let style = Style { format: settings.format, has_color };
        let mark_gap = move |count| {
            let message = format!("{count} log lines were dropped because stderr was blocked");
            let notice = Notice::new(Level::Warn, Event::Dropped, message);
            style.line(&Notice { count, instance: instance.clone(), ..notice }, text::notice)
        };
        Ok(Self {
            level: Mutex::new(settings.level),
            style,
            writer: Writer::start(io::stderr(), dropped, mark_gap)?,
        })
    }

    /// Waits briefly for the lines so far to be written.
    pub fn flush(&self) {
        self.writer.flush();
    }

    pub fn set_level(&self, level: Level) {
        *self.level.lock() = level;
    }

    fn shows(&self, level: Level) -> bool {
        level >= *self.level.lock()
    }
}

impl Sink for Log {
    fn report(&self, report: &Arc<Report>) {
        if self.shows(report.level) {
            self.writer.push(&self.style.line(&**report, text::report));
        }
    }

    fn notice(&self, notice: &Notice) {
        if self.shows(notice.level) {
            self.writer.push(&self.style.line(notice, text::notice));
        }
    }
}
