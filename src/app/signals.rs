//! The signals that the lens acts on, or passes to its child.

use std::{future::poll_fn, io, task::Poll};

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

const STOPPING: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::QUIT];
const OTHERS: [Signal; 6] =
    [Signal::HUP, Signal::USR1, Signal::USR2, Signal::ALARM, Signal::WINCH, Signal::CONT];

pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let listen = |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        STOPPING.into_iter().chain(OTHERS).map(listen).collect::<io::Result<_>>().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        poll_fn(|cx| {
            let mut received = self
                .0
                .iter_mut()
                .filter_map(|(signal, stream)| stream.poll_recv(cx).is_ready().then_some(*signal));
            received.next().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Completes on a signal to stop, and ignores the others.
    pub async fn stop(&mut self) {
        while !STOPPING.contains(&self.next().await) {}
    }
}
