//! The layers of the request path. `stack.rs` puts them in order; none imports another.

pub mod attempt;
pub mod deadline;
pub mod diagnose;
pub mod normalize;
pub mod observe;
pub mod outlive;
pub mod retry;
pub mod route;
pub mod serialize;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod together;

use std::{
    convert::Infallible,
    future::Future,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use tower::{Layer, Service, layer::layer_fn};

use crate::call::{Call, Reply};

/// The rest of the stack, seen from a layer. It is always ready, and cannot fail: an error is a kind
/// of response.
pub trait Next<Request = Call, Response = Reply>: Clone + Send + Sync + 'static {
    fn send(&self, request: Request) -> impl Future<Output = Response> + Send + 'static;
}

impl<S, Request: Send + 'static, Response: 'static> Next<Request, Response> for S
where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
{
    fn send(&self, request: Request) -> impl Future<Output = Response> + Send + 'static {
        self.clone().call(request).map(|Ok(response)| response)
    }
}

/// A layer written as one async function.
pub trait Middleware<Request, S>: Send + Sync + 'static {
    type Response;

    fn handle(&self, request: Request, next: &S) -> impl Future<Output = Self::Response> + Send;
}

/// Makes a tower layer of `middleware`.
pub fn layer<M: Clone, S>(middleware: M) -> impl Layer<S, Service = Layered<M, S>> {
    layer_fn(move |next| Layered(Arc::new((middleware.clone(), next))))
}

pub struct Layered<M, S>(Arc<(M, S)>);

impl<M, S> Clone for Layered<M, S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Request: Send + 'static, M: Middleware<Request, S>, S: Send + Sync + 'static> Service<Request>
    for Layered<M, S>
{
    type Response = M::Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<M::Response, Infallible>>;

    /// Overload is answered, never waited out, so there is no backpressure to pass up.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let this = self.0.clone();
        Box::pin(async move { Ok(this.0.handle(request, &this.1).await) })
    }
}
