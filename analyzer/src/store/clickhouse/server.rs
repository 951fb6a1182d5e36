//! Asking a ClickHouse server over HTTP. No message here holds the password.

use std::fmt;
use std::io::{BufReader, Read};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderValue, StatusCode, Uri};

use crate::http;

const USER_VARIABLE: &str = "CLICKHOUSE_USER";
pub const PASSWORD_VARIABLE: &str = "CLICKHOUSE_PASSWORD";
const TIMEOUT: Duration = Duration::from_secs(20);
const FORM: &str = "--store takes a file, or a URL such as https://HOST:8443/DATABASE";

/// `http(s)://[USER:PASSWORD@]HOST:PORT/DATABASE`.
#[derive(Clone, PartialEq)]
pub struct Url {
    /// The scheme, host and port.
    server: Uri,
    pub database: String,
    user: Option<String>,
    password: Option<String>,
}

impl Url {
    pub fn parse(text: &str) -> Result<Self> {
        let url: Uri = text.trim().parse().ok().context(FORM)?;
        let (Some(scheme @ ("http" | "https")), Some(authority), None) =
            (url.scheme_str(), url.authority(), url.query())
        else {
            anyhow::bail!(FORM)
        };
        let (credentials, host) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let database = url.path().trim_matches('/').to_owned();
        let is_name = database.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && database.len() <= 64
            && database.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(
            is_name && !authority.host().is_empty(),
            "{FORM}, whose database is named with up to 64 letters, digits and _"
        );
        let given = |part: &str, variable| match part {
            "" => std::env::var(variable).ok().filter(|value| !value.is_empty()),
            part => Some(percent_decode_str(part).decode_utf8_lossy().into_owned()),
        };
        let (user, password) = (given(user, USER_VARIABLE), given(password, PASSWORD_VARIABLE));
        let fits_a_header = |text: &String| HeaderValue::from_str(text).is_ok();
        ensure!(
            user.iter().chain(&password).all(fits_a_header),
            "the store's user or password has a control character"
        );
        Ok(Self {
            server: format!("{scheme}://{host}/").parse().ok().context(FORM)?,
            database,
            user,
            password,
        })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.server, self.database)
    }
}

/// From ClickHouse's `ErrorCodes.cpp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It may pass by itself.
    Unreachable,
    Missing,
    Password,
    Right,
    Other,
}

#[derive(Debug)]
pub struct Refusal {
    pub cause: Cause,
    message: String,
}

impl Refusal {
    pub fn is(error: &anyhow::Error, cause: Cause) -> bool {
        error.downcast_ref::<Self>().is_some_and(|it| it.cause == cause)
    }
}

impl std::error::Error for Refusal {}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Cause::Password => write!(
                f,
                "it refuses the user or the password; set {USER_VARIABLE} and {PASSWORD_VARIABLE}, or put them into the URL in the settings file"
            ),
            Cause::Right => {
                write!(f, "the user lacks a right, and docs/fleet.md lists the grants: {}", self.message)
            }
            Cause::Unreachable | Cause::Missing | Cause::Other => f.write_str(&self.message),
        }
    }
}

pub struct Server {
    pub url: Url,
    agent: ureq::Agent,
}

impl Server {
    pub fn new(url: Url) -> Self {
        Self { agent: http::agent(&url.server, TIMEOUT), url }
    }

    /// An `INSERT` has `rows`.
    pub fn ask(&self, sql: &str, rows: Option<&[u8]>) -> Result<BufReader<impl Read + use<>>> {
        // Without this, an error could follow the first rows, under a status of success.
        let mut request = self.agent.post(&self.url.server).query("wait_end_of_query", "1");
        if rows.is_some() {
            // Through a Distributed table too, routes must have arrived before their interval is written.
            request = request.query("insert_distributed_sync", "1").query("query", sql);
        }
        let user = self.url.user.as_deref().or(self.url.password.as_ref().map(|_| "default"));
        for (header, value) in
            [("X-ClickHouse-User", user), ("X-ClickHouse-Key", self.url.password.as_deref())]
        {
            if let Some(value) = value {
                request = request.header(header, value);
            }
        }
        let response = request.send(rows.unwrap_or(sql.as_bytes())).map_err(|error| {
            let is_tls =
                |inner: &(dyn std::error::Error + Send + Sync + 'static)| inner.is::<rustls::Error>();
            let cause = match &error {
                ureq::Error::Tls(_) | ureq::Error::Rustls(_) => Cause::Other,
                ureq::Error::Io(error) if error.get_ref().is_some_and(is_tls) => Cause::Other,
                _ => Cause::Unreachable,
            };
            Refusal { cause, message: http::describe(&error) }
        })?;
        let (status, mut body) =
            (response.status(), BufReader::with_capacity(1 << 16, response.into_body().into_reader()));
        if status.is_success() {
            return Ok(body);
        }
        let mut said = Vec::new();
        let _ = body.by_ref().take(4096).read_to_end(&mut said);
        Err(self.refusal(status, &String::from_utf8_lossy(&said)).into())
    }

    fn refusal(&self, status: StatusCode, said: &str) -> Refusal {
        let digits =
            said.strip_prefix("Code: ").and_then(|rest| rest.split(|it: char| !it.is_ascii_digit()).next());
        let code = digits.and_then(|digits| digits.parse::<u32>().ok());
        let cause = match (code, status.as_u16()) {
            (Some(60 | 81), _) => Cause::Missing,
            (Some(192..=195 | 516), _) | (None, 401) => Cause::Password,
            (Some(164 | 291 | 392 | 497), _) | (None, 403) => Cause::Right,
            (Some(202 | 209 | 210 | 242 | 252 | 279), _) | (None, 429 | 502..=504) => Cause::Unreachable,
            _ => Cause::Other,
        };
        let line = said
            .lines()
            .next()
            .filter(|_| code.is_some())
            .map_or(format!("it responded {status}"), str::to_owned);
        let line = self.url.password.iter().fold(line, |line, password| line.replace(password, "***"));
        Refusal { cause, message: crate::text::shorten(&line, 400).into_owned() }
    }
}
