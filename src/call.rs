//! A unary call and its answer, as the layers see them. Both keep their original bytes.

use std::{borrow::Cow, fmt::Display, sync::Arc};

use http::{HeaderMap, StatusCode, header::CONTENT_LENGTH};
use tokio::time::Instant;

use crate::{
    csi::{Message, Method},
    grpc::{Code, status},
    intent::Intent,
    journal::Journal,
    payload::Payload,
    report::Origin,
};

/// Cheap to clone, which is all that a retry needs.
#[derive(Clone)]
pub struct Call {
    pub method: Method,
    /// As the caller sent it.
    pub request: Payload,
    /// What the plugin gets instead, if a rule changed it.
    pub edited: Option<Payload>,
    pub deadline: Option<Instant>,
    /// Present if the call moves a volume through its life.
    pub intent: Option<Arc<Intent>>,
    pub journal: Arc<Journal>,
}

impl Call {
    pub fn outgoing(&self) -> &Payload {
        self.edited.as_ref().unwrap_or(&self.request)
    }

    /// Completes once a later call has made it unsafe to send this one at all.
    pub async fn reversed(&self) {
        match &self.intent {
            Some(intent) => intent.reversed.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// Completes once a later call has made it unsafe to send this one again.
    pub async fn opposed(&self) {
        match &self.intent {
            Some(intent) => intent.opposed.cancelled().await,
            None => std::future::pending().await,
        }
    }
}

/// Every outcome is a `Reply`, failures of the lens's own included.
#[derive(Clone)]
pub struct Reply {
    pub origin: Origin,
    pub code: Code,
    pub http_status: StatusCode,
    pub headers: HeaderMap,
    pub body: Payload,
    /// `None` when the status came with the headers.
    pub trailers: Option<HeaderMap>,
}

impl Reply {
    pub fn text(&self) -> Cow<'_, str> {
        status::text(self.trailers.as_ref().unwrap_or(&self.headers))
    }

    /// The message of a successful answer.
    pub fn answer(&self) -> Option<Message<'_>> {
        self.body.message().filter(|_| self.code == Code::Ok)
    }

    /// Makes this a success that carries `body`. Metadata is kept.
    pub fn succeed_with(&mut self, body: Payload) {
        if self.trailers.is_none() {
            self.trailers = Some(std::mem::replace(&mut self.headers, status::opening_headers()));
        }
        for headers in [&mut self.headers].into_iter().chain(&mut self.trailers) {
            headers.remove(CONTENT_LENGTH);
        }
        self.http_status = StatusCode::OK;
        self.body = body;
        self.set_code(Code::Ok);
    }

    pub fn set_code(&mut self, code: Code) {
        self.code = code;
        status::set_code(self.trailers.as_mut().unwrap_or(&mut self.headers), code);
    }
}

/// An error of the lens's own.
///
/// These are its only codes. Kubernetes takes `INTERNAL` and `UNKNOWN` to mean that the operation is
/// over, which the lens cannot know.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: Code,
    pub text: String,
}

impl Refusal {
    fn new(code: Code, reason: impl Display) -> Self {
        Self { code, text: format!("csi-lens: {reason}") }
    }

    pub fn unavailable(reason: impl Display) -> Self {
        Self::new(Code::Unavailable, reason)
    }

    pub fn out_of_time(reason: impl Display) -> Self {
        Self::new(Code::DeadlineExceeded, reason)
    }

    pub fn aborted(reason: impl Display) -> Self {
        Self::new(Code::Aborted, reason)
    }

    pub fn too_large(reason: impl Display) -> Self {
        Self::new(Code::ResourceExhausted, reason)
    }

    pub fn deadline_passed() -> Self {
        Self::out_of_time("the deadline passed before the plugin answered")
    }

    pub fn reversed() -> Self {
        Self::aborted("not sent, because an opposing call for this volume arrived while it waited")
    }

    pub fn write_to(&self, mut headers: HeaderMap) -> HeaderMap {
        status::set_code(&mut headers, self.code);
        status::set_text(&mut headers, &self.text);
        headers
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        Self {
            origin: Origin::Lens,
            code: refusal.code,
            http_status: StatusCode::OK,
            headers: refusal.write_to(status::opening_headers()),
            body: Payload::default(),
            trailers: None,
        }
    }
}
