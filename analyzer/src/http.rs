//! The HTTP client of the webhook and the store.

use std::sync::Arc;
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

/// It checks certificates against the system's roots, and follows no redirect.
pub fn agent(url: &Uri, timeout: Duration) -> ureq::Agent {
    #[allow(deprecated, reason = "the other provider is a far larger C build")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local(url)))
        .timeout_global(Some(timeout))
        .max_redirects(0)
        .max_idle_connections(0)
        .http_status_as_error(false)
        .user_agent(concat!("rocemon/", env!("CARGO_PKG_VERSION")));
    config.build().new_agent()
}

/// A proxy cannot reach this host's loopback.
fn is_local(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Some of the library's messages quote the URL, so only those known not to are passed on.
pub fn describe(error: &ureq::Error) -> String {
    use ureq::Error;
    match error {
        Error::Timeout(_) => "it did not respond in time".to_owned(),
        Error::Io(error) => error.to_string(),
        Error::HostNotFound | Error::ConnectionFailed | Error::Tls(_) | Error::Rustls(_) => error.to_string(),
        Error::ConnectProxyFailed(_) | Error::InvalidProxyUrl => {
            "the proxy did not let it through".to_owned()
        }
        _ => "it did not respond in HTTP".to_owned(),
    }
}
