//! The breaker as a tower layer.
//!
//! ```
//! use halfopen_breaker::{Breaker, Refusal, tower::BreakerLayer};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), tower::BoxError> {
//! let breaker = Breaker::builder(std::time::Duration::from_secs(1)).build()?;
//! let service = ServiceBuilder::new()
//!     .layer(BreakerLayer::new(breaker))
//!     .service_fn(async |()| http::Response::builder().status(503).header("retry-after", "5").body(()));
//!
//! assert_eq!(service.clone().oneshot(()).await?.status(), 503);
//! assert!(service.oneshot(()).await.unwrap_err().is::<Refusal>());
//! # Ok(())
//! # }
//! ```

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, Sleep, sleep_until};
use tower_layer::Layer;
use tower_service::Service;

use crate::guarded::Guarded;
use crate::{Breaker, Outcome, Permit, Refusal, TimedOut};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Says what a service's result means. Any `Fn(&Result<T, E>) -> Outcome` is one.
pub trait Classify<T, E> {
    /// The outcome of the call that gave `result`.
    fn classify(&self, result: &Result<T, E>) -> Outcome;
}

impl<T, E, F: Fn(&Result<T, E>) -> Outcome> Classify<T, E> for F {
    fn classify(&self, result: &Result<T, E>) -> Outcome {
        self(result)
    }
}

/// The default: an error is a failure, and a response goes by [`http::outcome`](crate::http::outcome).
#[derive(Clone, Copy, Debug, Default)]
pub struct ByStatus;

impl<B, E> Classify<http::Response<B>, E> for ByStatus {
    fn classify(&self, result: &Result<http::Response<B>, E>) -> Outcome {
        result
            .as_ref()
            .map_or(Outcome::Failure, |response| crate::http::outcome(response.status(), response.headers()))
    }
}

/// Puts a service behind a breaker and its timeout, which covers the wait for readiness too.
///
/// Errors are boxed, as is usual in tower: a [`Refusal`], a [`TimedOut`], or the
/// service's own. A response that counts as a failure is still given to the caller.
#[derive(Clone, Debug)]
pub struct BreakerLayer<C = ByStatus> {
    breaker: Breaker,
    classify: C,
}

impl BreakerLayer {
    /// All the services that it wraps, and their clones, share `breaker`.
    pub fn new(breaker: Breaker) -> Self {
        Self { breaker, classify: ByStatus }
    }

    /// Classifies otherwise, or for a service that does not speak HTTP.
    pub fn classify<C>(self, classify: C) -> BreakerLayer<C> {
        BreakerLayer { breaker: self.breaker, classify }
    }
}

impl<S, C: Clone> Layer<S> for BreakerLayer<C> {
    type Service = BreakerService<S, C>;

    fn layer(&self, inner: S) -> Self::Service {
        BreakerService { inner, layer: self.clone(), next: None }
    }
}

/// A service behind a [`BreakerLayer`].
pub struct BreakerService<S, C = ByStatus> {
    inner: S,
    layer: BreakerLayer<C>,
    /// Boxed, since the usual call has no need of it.
    next: Option<Box<Next>>,
}

/// How far the next call has got, if it could not go at once.
enum Next {
    AwaitsLeave(Pin<Box<dyn Future<Output = Result<Permit<'static>, Refusal>> + Send + Sync>>),
    AwaitsReadiness(Permit<'static>, Option<Pin<Box<Sleep>>>),
    Stopped(BoxError),
}

impl Next {
    #[cold]
    fn into_leave(self) -> Option<Result<Permit<'static>, BoxError>> {
        match self {
            Self::Stopped(error) => Some(Err(error)),
            // One that was made ready and then left unused does not spend this call's time.
            Self::AwaitsReadiness(permit, _) if permit.is_shadow() || Instant::now() < permit.deadline() => {
                Some(Ok(permit))
            }
            _ => None,
        }
    }

    fn after(leave: Result<Permit<'static>, Refusal>) -> Self {
        leave.map_or_else(
            |refusal| Self::Stopped(refusal.into()),
            |permit| Self::AwaitsReadiness(permit, None),
        )
    }
}

#[cold]
fn count_failure(breaker: &Breaker, error: BoxError) -> BoxError {
    breaker.acquire().map(|permit| permit.record(Outcome::Failure)).ok();
    error
}

impl<S: Clone, C: Clone> Clone for BreakerService<S, C> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<S: fmt::Debug, C: fmt::Debug> fmt::Debug for BreakerService<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BreakerService").field(&self.layer).field(&self.inner).finish()
    }
}

impl<S, C> BreakerService<S, C> {
    /// The breaker is asked first, so that a call that it refuses takes nothing of the inner service's.
    #[cold]
    fn poll_guarded<Request>(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>>
    where
        S: Service<Request, Error: Into<BoxError>>,
    {
        let breaker = &self.layer.breaker;
        let next = self.next.get_or_insert_with(|| {
            let breaker = breaker.clone();
            Box::new(match breaker.may_wait() {
                true => Next::AwaitsLeave(Box::pin(async move {
                    breaker.wait_for_leave().await.map(Permit::into_owned)
                })),
                false => Next::after(breaker.acquire().map(Permit::into_owned)),
            })
        });
        if let Next::AwaitsLeave(leave) = &mut **next {
            **next = Next::after(ready!(leave.as_mut().poll(context)));
        }
        let Next::AwaitsReadiness(permit, timer) = &mut **next else { return Poll::Ready(Ok(())) };
        if let Poll::Ready(ready) = self.inner.poll_ready(context) {
            return Poll::Ready(ready.map_err(Into::into).inspect_err(|_| permit.settle(Outcome::Failure)));
        }
        ready!(timer.get_or_insert_with(|| Box::pin(sleep_until(permit.deadline()))).as_mut().poll(context));
        permit.settle(Outcome::Timeout);
        if permit.is_shadow() {
            return Poll::Pending;
        }
        **next = Next::Stopped(TimedOut.into());
        Poll::Ready(Ok(()))
    }
}

impl<S, C, Request> Service<Request> for BreakerService<S, C>
where
    S: Service<Request, Error: Into<BoxError>>,
    C: Classify<S::Response, S::Error> + Clone,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = ResponseFuture<S::Future, C>;

    /// A refusal or a timeout is the call's error and not readiness's, which tower takes for a service's end.
    #[inline]
    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        let breaker = &self.layer.breaker;
        if self.next.is_none()
            && breaker.is_closed()
            && !breaker.may_wait()
            && let Poll::Ready(ready) = self.inner.poll_ready(context)
        {
            return Poll::Ready(ready.map_err(|error| count_failure(breaker, error.into())));
        }
        self.poll_guarded(context)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let (breaker, classify) = (&self.layer.breaker, self.layer.classify.clone());
        let mut send = |permit, request| Stage::Sent { call: Guarded::new(permit, self.inner.call(request)) };
        // Each arm makes its own stage, which keeps the usual one's permit in registers.
        let stage = match self.next.take().and_then(|next| next.into_leave()) {
            None => match breaker.acquire() {
                Ok(permit) => send(permit.into_owned(), request),
                Err(refusal) => Stage::Stopped { error: Some(refusal.into()) },
            },
            Some(Ok(permit)) => send(permit, request),
            Some(Err(error)) => Stage::Stopped { error: Some(error) },
        };
        ResponseFuture { stage, classify }
    }
}

pin_project_lite::pin_project! {
    /// A call to a [`BreakerService`]. Dropping it frees its slot.
    pub struct ResponseFuture<F, C> {
        #[pin]
        stage: Stage<F>,
        classify: C,
    }
}

pin_project_lite::pin_project! {
    #[project = Pinned]
    enum Stage<F> {
        Sent { #[pin] call: Guarded<'static, F> },
        Stopped { error: Option<BoxError> },
    }
}

impl<F, C, T, E> Future for ResponseFuture<F, C>
where
    F: Future<Output = Result<T, E>>,
    C: Classify<T, E>,
    E: Into<BoxError>,
{
    type Output = Result<T, BoxError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.stage.project() {
            Pinned::Sent { call } => call
                .poll(context, |result| this.classify.classify(result))
                .map(|ended| ended?.map_err(Into::into)),
            Pinned::Stopped { error } => Poll::Ready(Err(error.take().expect("a call ends once"))),
        }
    }
}
