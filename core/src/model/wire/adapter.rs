//! A model behind an HTTP API.

use std::marker::PhantomData;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryFutureExt};
use tokio_util::sync::CancellationToken;

use super::body::Body;
use super::reading::Reading;
use super::{Decoder, Dialect, exchange};
use crate::callback;
use crate::model::quirks::Quirks;
use crate::model::repair::{self, Repairs, Replies, Route};
use crate::model::target::Target;
use crate::model::{Deltas, Memo, Model, ModelInfo, Request};

pub(in crate::model) struct Adapter<D>(Arc<Http<D>>);

struct Http<D> {
    target: Arc<Target>,
    dialect: PhantomData<fn() -> D>,
}

impl<D> Adapter<D> {
    pub fn new(target: Target) -> Self {
        Self(Arc::new(Http { target: Arc::new(target), dialect: PhantomData }))
    }
}

impl<D: Dialect> Model for Adapter<D> {
    fn info(&self) -> &ModelInfo {
        &self.0.target.info
    }

    fn redact(&self, text: String) -> String {
        self.0.target.credentials.secrets().redact(text)
    }

    fn has_prices(&self) -> bool {
        self.0.target.has_prices()
    }

    fn stream(&self, request: &Request, memo: &mut Memo) -> Deltas {
        repair::ask(&self.0, request, memo)
    }
}

impl<D: Dialect> Route for Http<D> {
    type Cache = Option<Box<Body>>;
    /// The body, and its signature scope.
    type Prepared = (Bytes, String);

    fn quirks(&self) -> Quirks {
        self.target.quirks
    }

    fn prepare(&self, request: &Request, repairs: &Arc<Repairs>, cache: &mut Self::Cache) -> Self::Prepared {
        let body = Body::write::<D>(cache.take(), &self.target, request, repairs);
        let body = cache.insert(body);
        (body.bytes(), body.signature_scope().into())
    }

    fn shrink(cache: &mut Self::Cache) {
        *cache = None;
    }

    fn fingerprint((body, _): &Self::Prepared) -> u64 {
        repair::fingerprint(body)
    }

    fn send(&self, (body, scope): &Self::Prepared, request: &Request, _: &mut Self::Cache) -> Replies {
        let (target, body) = (self.target.clone(), body.clone());
        let (session, origin) = (request.session_serial, request.origin.clone());
        let decoder = Decoder::<D::Parser>::new(scope.clone(), request.stream_event_bytes);
        let reply = async move {
            let context = || callback::Context::new(session, CancellationToken::new()).with_origin(origin.clone());
            let headers =
                target.credentials.headers(context).await.map_err(|error| exchange::hidden(&target, error))?;
            let response = exchange::send(&target, &headers, body).await?;
            Ok(Reading::new(target, response, decoder))
        };
        reply.try_flatten_stream().boxed()
    }
}
