//! `--webhook`. A webhook's URL is its password, so no message here holds more of it than the host.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use ureq::http::header::RETRY_AFTER;
use ureq::http::{StatusCode, Uri};

use super::message::Message;
use super::webhook_format::WebhookFormat;
use crate::http;

/// The pause before the second try. Each later one is twice as long.
const FIRST_BACK_OFF: Duration = Duration::from_millis(500);

/// As a number, how many.
#[derive(Clone, Copy, PartialEq)]
pub enum Retries {
    None = 0,
    Few = 3,
    /// They span two minutes.
    Many = 8,
}

/// A server that asks for a longer pause gets this one.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

pub struct Webhook {
    url: Uri,
    format: WebhookFormat,
    agent: ureq::Agent,
    /// The end of the pause that the server last asked for.
    paused_until: Mutex<Instant>,
}

struct Failure {
    why: String,
    worth_retrying: bool,
}

impl Webhook {
    pub fn new(url: &str, format: WebhookFormat, timeout: Duration) -> Result<Self> {
        let is_web = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|host| !host.is_empty())
        };
        let url = url.trim().parse().ok().filter(is_web);
        let mut url = url.context("--webhook needs a URL that starts with https:// or http://")?;
        if format == WebhookFormat::Alertmanager && url.path() == "/" && url.query().is_none() {
            let mut parts = url.into_parts();
            parts.path_and_query = Some("/api/v2/alerts".parse()?);
            url = Uri::from_parts(parts)?;
        }
        Ok(Self { agent: http::agent(&url, timeout), url, format, paused_until: Instant::now().into() })
    }

    /// All of the URL that may be shown.
    pub fn name(&self) -> String {
        let port = self.url.port().map(|port| format!(":{port}")).unwrap_or_default();
        format!(
            "{}://{}{port}",
            self.url.scheme_str().unwrap_or_default(),
            self.url.host().unwrap_or_default()
        )
    }

    pub async fn post(&self, message: &Message, retries: Retries) -> Result<(), String> {
        let mut pauses = (0..retries as u32).map(|retry| FIRST_BACK_OFF * 2_u32.pow(retry));
        loop {
            let asked = self.paused_until.lock().saturating_duration_since(Instant::now());
            if !asked.is_zero() {
                if retries == Retries::None {
                    return Err("it asked for a pause, which this post cannot wait for".to_owned());
                }
                tokio::time::sleep(asked).await;
            }
            log::debug!("posting {message} to {}", self.name());
            let body = self.format.body(message).map_err(|error| error.to_string())?;
            let Err(failure) = self.try_post(&body) else { return Ok(()) };
            log::info!("a post to {} failed: {}", self.name(), failure.why);
            match pauses.next().filter(|_| failure.worth_retrying) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Err(failure.why),
            }
        }
    }

    fn try_post(&self, body: &[u8]) -> Result<(), Failure> {
        let response = self.agent.post(&self.url).content_type("application/json").send(body);
        let response =
            response.map_err(|error| Failure { why: http::describe(&error), worth_retrying: true })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        if let Some(pause) = asked.and_then(|value| retry_after(value, SystemTime::now())) {
            *self.paused_until.lock() = Instant::now() + pause;
        }
        let advice = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        let is_busy = [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
        Err(Failure {
            why: format!("it responded {status}{advice}"),
            worth_retrying: is_busy || status.is_server_error(),
        })
    }
}

/// The header holds seconds or a date (RFC 9110, section 10.2.3).
fn retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let pause = if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        Duration::from_secs(value.parse().unwrap_or(u64::MAX))
    } else {
        httpdate::parse_http_date(value).ok()?.duration_since(now).ok()?
    };
    Some(pause.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_30_s() {
        let now = httpdate::parse_http_date("Sun, 01 Mar 2026 14:05:00 GMT").unwrap();
        let cases = [
            ("7", Some(7)),
            ("3600", Some(30)),
            ("99999999999999999999999", Some(30)),
            ("Sun, 01 Mar 2026 14:05:12 GMT", Some(12)),
            ("Mon, 02 Mar 2026 14:05:00 GMT", Some(30)),
            ("Sun, 01 Mar 2026 14:04:00 GMT", None),
            ("-1", None),
            ("", None),
        ];
        for (value, seconds) in cases {
            assert_eq!(retry_after(value, now), seconds.map(Duration::from_secs), "{value}");
        }
    }
}
