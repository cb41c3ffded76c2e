//! Writes lines from a thread of its own. When that falls behind, lines are dropped and counted.

use std::{
    io::{self, ErrorKind, Write},
    mem,
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use prometheus::IntCounter;

const CAPACITY: usize = 2 << 20;
/// A pipe keeps a write of up to this size whole, so the plugin's own lines do not land inside ours.
const ATOMIC_WRITE: usize = 4096;
/// Lines gather for this long after a write, so that a busy lens does not wake a thread for each.
const GATHER: Duration = Duration::from_millis(5);
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

pub struct Writer(Arc<Shared>);

struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    dropped: IntCounter,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// Lines dropped after those in `lines`.
    lost: u64,
    is_writing: bool,
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.lost == 0
    }
}

impl Writer {
    /// `mark_gap` makes the line that stands in for a number of dropped ones.
    pub fn start(
        out: impl Write + Send + 'static,
        dropped: IntCounter,
        mark_gap: impl Fn(u64) -> String + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared { queue: Mutex::default(), changed: Condvar::new(), dropped });
        let writer = Self(shared.clone());
        thread::Builder::new().name("log".into()).spawn(move || shared.drain(out, mark_gap))?;
        Ok(writer)
    }

    pub fn push(&self, line: &str) {
        let mut queue = self.0.queue.lock();
        if queue.lost > 0 || queue.lines.len() + line.len() > CAPACITY {
            queue.lost += 1;
            self.0.dropped.inc();
        } else {
            queue.lines.extend_from_slice(line.as_bytes());
        }
        self.0.changed.notify_all();
    }

    pub fn flush(&self) {
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.is_empty();
        self.0.changed.wait_while_for(&mut self.0.queue.lock(), is_busy, FLUSH_PATIENCE);
    }
}

impl Shared {
    fn drain(&self, mut out: impl Write, mark_gap: impl Fn(u64) -> String) {
        let mut batch = Vec::new();
        loop {
            let lost = {
                let mut queue = self.queue.lock();
                queue.is_writing = false;
                self.changed.notify_all();
                self.changed.wait_while(&mut queue, |queue| queue.is_empty());
                queue.is_writing = true;
                mem::swap(&mut queue.lines, &mut batch);
                mem::take(&mut queue.lost)
            };
            let unwritten = write_lines(&mut out, &batch);
            self.dropped.inc_by(memchr::memchr_iter(b'\n', unwritten).count() as u64);
            if lost > 0 {
                write_lines(&mut out, mark_gap(lost).as_bytes());
            }
            batch.clear();
            batch.shrink_to(CAPACITY / 8);
            thread::sleep(GATHER);
        }
    }
}

/// Returns what could not be written.
fn write_lines<'a>(out: &mut impl Write, mut lines: &'a [u8]) -> &'a [u8] {
    while !lines.is_empty() {
        let last_that_fits = memchr::memrchr(b'\n', &lines[..lines.len().min(ATOMIC_WRITE)]);
        let end = last_that_fits.or_else(|| memchr::memchr(b'\n', lines)).map_or(lines.len(), |at| at + 1);
        match out.write(&lines[..end]) {
            Ok(written @ 1..) => lines = &lines[written..],
            // The plugin shares our stderr, and may have made it non-blocking.
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                thread::sleep(GATHER)
            }
            Ok(0) | Err(_) => break,
        }
    }
    lines
}
