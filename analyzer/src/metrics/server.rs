//! The HTTP server. It serves the latest snapshot that it was given, so no client can hold up the analysis.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{Limits, page, series};
use crate::model::Scope;
use crate::remote::Subscribers;
use crate::{privilege, runtime};

/// A further connection closes the oldest. A scrape takes milliseconds, so the oldest is a stalled client.
const MAX_CONNECTIONS: usize = 32;
const TIMEOUTS: Timeouts = Timeouts { request: Duration::from_secs(5), total: Duration::from_secs(30) };
const MAX_REQUEST_LEN: usize = 16 * 1024;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// The time that a client is allowed.
#[derive(Clone, Copy)]
struct Timeouts {
    request: Duration,
    total: Duration,
}

/// A snapshot's page, which is rendered when the first client asks for it.
type Page = LazyLock<Option<Bytes>, Box<dyn FnOnce() -> Option<Bytes> + Send>>;

/// Serves `/metrics` from a thread of its own. Returns the address, which tells the port when 0 was asked for.
pub fn serve(address: SocketAddr, limits: Limits, subscribers: Subscribers) -> Result<SocketAddr> {
    serve_with(TIMEOUTS, address, limits, subscribers)
}

fn serve_with(
    timeouts: Timeouts,
    address: SocketAddr,
    limits: Limits,
    subscribers: Subscribers,
) -> Result<SocketAddr> {
    let listener =
        std::net::TcpListener::bind(address).with_context(|| format!("cannot serve metrics on {address}"))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    runtime::spawn("metrics", privilege::NONE, async move {
        let (pages, latest) = watch::channel(Page::new(Box::new(|| None)));
        tokio::spawn(refresh(pages, limits, subscribers));
        accept(TcpListener::from_std(listener)?, latest, timeouts).await
    })?;
    Ok(address)
}

async fn refresh(pages: watch::Sender<Page>, limits: Limits, subscribers: Subscribers) {
    while let Some((snapshot, cost)) =
        subscribers.snapshot(Scope { max_flows: limits.flows, focus: None }).await
    {
        pages.send_replace(Page::new(Box::new(move || {
            series::render(snapshot, limits).ok().map(Bytes::from)
        })));
        // Scanning a large table then takes about 0.5% of a core.
        sleep((cost * 200).clamp(Duration::from_secs(1), Duration::from_secs(5))).await;
    }
}

async fn accept(listener: TcpListener, mut latest: watch::Receiver<Page>, timeouts: Timeouts) -> Result<()> {
    // Clients wait in the listener's backlog until there is a page.
    latest.changed().await?;
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(tokio::spawn(serve_client(stream, latest.clone(), timeouts)));
        // A request that has arrived gets its response before a burst of later connections can push it out.
        tokio::task::yield_now().await;
    }
}

async fn serve_client(stream: TcpStream, latest: watch::Receiver<Page>, timeouts: Timeouts) {
    let service =
        hyper::service::service_fn(|request| std::future::ready(respond(&request, &latest.borrow())));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(timeouts.request)
        .max_buf_size(MAX_REQUEST_LEN)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    // A client that fails or is too slow is simply disconnected.
    let _ = tokio::time::timeout(timeouts.total, connection).await;
}

fn respond(request: &Request<Incoming>, page: &Page) -> hyper::http::Result<Response<Full<Bytes>>> {
    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => match &**page {
            Some(page) => (StatusCode::OK, page.clone()),
            None => (StatusCode::INTERNAL_SERVER_ERROR, "The metrics could not be written.\n".into()),
        },
        (_, "/metrics") => (StatusCode::METHOD_NOT_ALLOWED, "Only GET and HEAD are served.\n".into()),
        _ => (StatusCode::NOT_FOUND, "rocemon's metrics are at /metrics.\n".into()),
    };
    let response = Response::builder().status(status).header(CONTENT_TYPE, page::CONTENT_TYPE);
    response.header(ALLOW, "GET, HEAD").body(Full::new(body))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;
    use crate::model::Snapshot;
    use crate::remote::Command;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Each snapshot has one packet more than the last.
    fn start(request: Duration) -> SocketAddr {
        let (subscribers, mut commands) = Subscribers::new();
        let session_loop = async move {
            let mut snapshot = Snapshot::default();
            while let Some(Command::Snapshot(_, reply)) = commands.recv().await {
                snapshot.totals.packets += 1;
                let _ = reply.send((snapshot.clone(), Duration::ZERO));
            }
        };
        runtime::spawn("session", privilege::NONE, session_loop).unwrap();
        let (address, timeouts) = (([127, 0, 0, 1], 0).into(), Timeouts { request, total: HOUR });
        serve_with(timeouts, address, Limits::default(), subscribers).unwrap()
    }

    fn connect(server: &SocketAddr) -> TcpStream {
        let stream = TcpStream::connect(server).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        stream
    }

    fn ask(mut stream: TcpStream, request: &str) -> String {
        stream.write_all(format!("{request} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes()).unwrap();
        std::io::read_to_string(stream).unwrap()
    }

    #[test]
    fn it_serves_the_latest_snapshot_and_nothing_else() {
        let server = start(HOUR);
        let packets = || -> u64 {
            let page = ask(connect(&server), "GET /metrics?x");
            page.lines()
                .find_map(|line| line.strip_prefix("rocemon_packets_total "))
                .unwrap()
                .parse()
                .unwrap()
        };
        let first = packets();
        assert!(first > 0);
        rocemon_testkit::process::eventually("a later snapshot is served", || packets() > first);
        assert!(ask(connect(&server), "GET /").starts_with("HTTP/1.1 404"));
        assert!(ask(connect(&server), "POST /metrics").starts_with("HTTP/1.1 405"));
    }

    #[test]
    fn one_connection_too_many_pushes_out_the_oldest_and_no_other() {
        let server = start(HOUR);
        let mut clients = (0..=32).map(|_| connect(&server)).collect::<Vec<_>>().into_iter();
        assert_eq!(clients.next().unwrap().read(&mut [0]).unwrap(), 0);
        assert!(clients.all(|client| ask(client, "GET /metrics").starts_with("HTTP/1.1 200")));
    }

    #[test]
    fn half_a_request_is_given_up_on() {
        let server = start(Duration::from_millis(50));
        let mut stream = connect(&server);
        stream.write_all(b"GET /metrics HT").unwrap();
        match stream.read(&mut [0]) {
            Ok(read) => assert_eq!(read, 0),
            Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset),
        }
    }

    #[test]
    fn a_port_in_use_is_named() {
        let server = start(HOUR);
        let error = serve(server, Limits::default(), Subscribers::new().0).err().unwrap();
        assert!(format!("{error:#}").contains(&format!("{server}: Address already in use")));
    }
}
