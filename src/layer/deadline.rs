//! Ends the caller's wait at its deadline, or at the one in `[timeouts]` if that is sooner.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{Middleware, Next};
use crate::{
    call::{Call, Refusal, Reply},
    csi::Method,
    grpc::Code,
    report::Origin,
    text::span,
};

pub const NAME: &str = "timeout";

#[derive(Clone)]
pub struct Deadline {
    pub timeouts: BTreeMap<Method, Duration>,
}

impl<S: Next> Middleware<Call, S> for Deadline {
    type Response = Reply;

    async fn handle(&self, mut call: Call, next: &S) -> Reply {
        let (method, journal) = (call.method, call.journal.clone());
        let limit = self.timeouts.get(&method).copied().filter(|&limit| journal.shorten_deadline(limit));
        call.deadline = journal.deadline();
        let Some(deadline) = call.deadline else { return next.send(call).await };

        // A plugin that keeps the deadline itself may beat our timer, and tonic then says CANCELLED.
        let gave_up_with_us = |reply: &Reply| {
            let is_timeout = reply.code == Code::Canceled
                || (reply.code, reply.origin) == (Code::DeadlineExceeded, Origin::Lens);
            is_timeout && Instant::now() >= deadline
        };
        match timeout_at(deadline, next.send(call)).await {
            Ok(reply) if !gave_up_with_us(&reply) => reply,
            _ => {
                if limit.is_some() {
                    journal.fixed(NAME);
                }
                let which = match limit {
                    Some(limit) => format!("the limit of {} in timeouts.{method}", span(limit)),
                    None => "the deadline".to_owned(),
                };
                let when =
                    if journal.attempts() > 0 { "the plugin answered" } else { "the call could be sent" };
                Refusal::out_of_time(format_args!("{which} passed before {when}")).into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layer::testing::{Plugin, attach, seconds};

    async fn ends_after(callers: Option<u64>, configured: Option<u64>) -> (Code, Duration) {
        let timeouts =
            configured.map(|limit| (Method::ControllerPublishVolume, seconds(limit))).into_iter().collect();
        let call = attach("v", "n");
        call.journal.notes().deadline = callers.map(seconds);
        let started = Instant::now();
        let reply = Deadline { timeouts }.handle(call, &Plugin::taking(seconds(1000))).await;
        (reply.code, started.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn a_timeout_only_ever_shortens_the_deadline() {
        assert_eq!(ends_after(Some(120), Some(10)).await, (Code::DeadlineExceeded, seconds(10)));
        assert_eq!(ends_after(Some(5), Some(10)).await, (Code::DeadlineExceeded, seconds(5)));
        assert_eq!(ends_after(None, Some(10)).await, (Code::DeadlineExceeded, seconds(10)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_with_no_deadline_gets_none() {
        assert_eq!(ends_after(None, None).await, (Code::Ok, seconds(1000)));
    }
}
