//! Sends a request, and turns whatever is not a successful response into a failure.

use std::error::Error as _;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::{HeaderMap, LOCATION, RETRY_AFTER};
use reqwest::{Method, Response};

use super::client::client_for;
use crate::model::Failure;
use crate::model::failure::refusal_in;
use crate::model::location::without_query;
use crate::model::repair::Refusal;
use crate::model::target::Target;
use crate::vocabulary::{Error, ErrorCode};

pub(super) const ERROR_BODY_BYTES: usize = 64 * 1024;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(2);
const MESSAGE_BYTES: usize = 2000;

pub(super) async fn send(target: &Target, headers: &HeaderMap, body: Bytes) -> Result<Response, Refusal> {
    let client = client_for(&target.url)?;
    let attempt = || {
        let mut request = reqwest::Request::new(Method::POST, target.url.clone());
        *request.headers_mut() = headers.clone();
        *request.body_mut() = Some(body.clone().into());
        client.execute(request)
    };
    let mut outcome = attempt().await;
    // A server may close a pooled connection just as it is reused.
    if outcome.as_ref().is_err_and(|fault| !fault.is_connect()) {
        outcome = attempt().await;
    }
    match outcome {
        Ok(response) if response.status().is_success() => Ok(response),
        Ok(response) => {
            let what = format!("answered {}", response.status().as_u16());
            let Refusal { failure, causes } = refusal(response).await;
            Err(Refusal { failure: presentable(target, &what, failure), causes })
        }
        Err(fault) => {
            let what = if fault.is_connect() { "cannot be reached" } else { "gave no answer" };
            Err(presentable(target, what, disconnection(fault)).into())
        }
    }
}

/// A failure that came before anything was sent, without secrets.
pub(super) fn hidden(target: &Target, error: Error) -> Failure {
    Error::new(error.code, target.credentials.secrets().redact(error.message)).into()
}

/// Says which server did `what`, hides secrets, and bounds the length.
pub(super) fn presentable(target: &Target, what: &str, mut failure: Failure) -> Failure {
    let mut cause = target.credentials.secrets().redact(failure.error.message);
    if cause.len() > MESSAGE_BYTES {
        cause.truncate(cause.floor_char_boundary(MESSAGE_BYTES));
        cause.push('…');
    }
    failure.error.message = format!("{} {what}: {cause}", without_query(&target.url));
    failure
}

pub(super) fn disconnection(fault: reqwest::Error) -> Failure {
    let fault = fault.without_url();
    // The outer errors only name the layers that the innermost one passed through.
    let innermost = std::iter::successors(fault.source(), |&cause| cause.source()).last();
    let cause = innermost.map_or_else(|| fault.to_string(), ToString::to_string);
    let cause = if fault.is_timeout() { format!("timed out ({cause})") } else { cause };
    let transient = !cause.contains("invalid peer certificate");
    Failure { transient, ..Error::new(ErrorCode::Connection, cause).into() }
}

async fn refusal(mut response: Response) -> Refusal {
    let status = response.status();
    if let Some(location) = header(response.headers(), LOCATION.as_str()).filter(|_| status.is_redirection()) {
        let message = format!("a redirect to {location}, which is not followed; correct baseUrl");
        return Error::new(ErrorCode::Provider, message).into();
    }
    let mut body = Vec::new();
    let read = async {
        while body.len() < ERROR_BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    // The status is enough to judge by when the body stalls.
    let _ = tokio::time::timeout(ERROR_BODY_WAIT, read).await;

    let Refusal { mut failure, causes } = refusal_in(Some(status.as_u16()), &body);
    match header(response.headers(), "x-should-retry") {
        Some("false") => failure.transient = false,
        Some("true") => {
            failure.transient = !matches!(failure.error.code, ErrorCode::Quota | ErrorCode::ContextOverflow)
        }
        _ => {}
    }
    failure.retry_after = retry_after(response.headers(), SystemTime::now()).or(failure.retry_after);
    Refusal { failure, causes }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let number = |name: &str, per_second: f64| {
        let amount = header(headers, name)?.parse::<f64>().ok().filter(|amount| amount.is_finite() && *amount > 0.0)?;
        Some(Duration::try_from_secs_f64(amount / per_second).unwrap_or(Duration::MAX))
    };
    let date = || httpdate::parse_http_date(header(headers, RETRY_AFTER.as_str())?).ok()?.duration_since(now).ok();
    number("retry-after-ms", 1000.0)
        .or_else(|| number(RETRY_AFTER.as_str(), 1.0))
        .or_else(date)
        .filter(|wait| !wait.is_zero())
}
