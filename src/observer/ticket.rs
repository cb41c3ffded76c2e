//! The guard that reports a call exactly once.

use std::{future::Future, pin::pin, sync::Arc};

use tokio::time::timeout_at;

use super::{Observer, Watched};
use crate::{call::Refusal, journal::Journal, report::Event};

pub struct Ticket {
    observer: Arc<Observer>,
    call: Watched,
}

impl Ticket {
    pub(super) fn new(observer: Arc<Observer>, call: Watched) -> Self {
        Self { observer, call }
    }

    pub fn journal(&self) -> &Arc<Journal> {
        &self.call.journal
    }

    /// Runs `work`, and reports the call as slow at `slow_after` and at each doubling of it.
    pub async fn watch<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, mut age) = (pin!(work), self.call.settings.slow_after);
        loop {
            if let Ok(done) = timeout_at(self.journal().arrived + age, &mut work).await {
                return done;
            }
            if self.journal().notes().reported_slow.replace(age) != Some(age) {
                self.observer.report(&self.call, Event::Slow);
            }
            age *= 2;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let stopped = || Refusal::unavailable("the lens stopped before the call ended").into();
        self.journal().notes().outcome.get_or_insert_with(stopped);
        self.observer.end(&self.call);
        self.observer.report(&self.call, Event::Call);
    }
}
