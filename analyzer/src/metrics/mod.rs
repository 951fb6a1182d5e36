//! Prometheus metrics.

mod page;
mod series;
mod server;

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};

pub use server::Server;

/// `ADDRESS:PORT`, or a bare port, which binds to loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    let on_loopback = port.parse::<u16>().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    on_loopback.or_else(|_| text.parse()).ok().with_context(|| {
        format!(
            "{text:?} is neither a port (9791, on loopback) nor an address and port (0.0.0.0:9791, [::]:9791)"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::parse_address;

    #[test]
    fn only_a_spelled_out_address_leaves_loopback() {
        let parsed = |text| parse_address(text).ok().map(|address| address.to_string());
        assert_eq!(parsed("9791").unwrap(), "127.0.0.1:9791");
        assert_eq!(parsed("localhost:9791").unwrap(), "127.0.0.1:9791");
        assert_eq!(parsed("0.0.0.0:80").unwrap(), "0.0.0.0:80");
        assert_eq!(parsed("[::]:80").unwrap(), "[::]:80");
        for wrong in ["", ":9791", "65536", "10.0.0.1", "collector:9791"] {
            assert_eq!(parsed(wrong), None, "{wrong}");
        }
    }
}
