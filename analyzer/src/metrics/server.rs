//! The HTTP server. It reads only published snapshots, so no client can hold up the analysis.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{Caps, page, series};
use crate::model::Snapshot;

/// One more pushes out the oldest. A scrape takes milliseconds, so the oldest is one that dawdles.
const MOST_CONNECTIONS: usize = 32;
const PATIENCE: Patience = Patience { to_ask: Duration::from_secs(5), in_all: Duration::from_secs(30) };
const LONGEST_REQUEST: usize = 16 * 1024;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Serves `/metrics` from a thread of its own until dropped.
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop_when_dropped: oneshot::Sender<()>,
}

struct Shared {
    latest: Mutex<Arc<Published>>,
    caps: Caps,
    patience: Patience,
}

/// The time that a client is allowed.
struct Patience {
    to_ask: Duration,
    in_all: Duration,
}

/// A snapshot is written out once at most, however many ask for it.
#[derive(Default)]
struct Published {
    snapshot: Arc<Snapshot>,
    page: OnceLock<Option<Bytes>>,
}

impl Server {
    pub fn start(address: SocketAddr, caps: Caps) -> Result<Self> {
        Self::with_patience(address, caps, PATIENCE)
    }

    fn with_patience(address: SocketAddr, caps: Caps, patience: Patience) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = std::net::TcpListener::bind(address)
            .with_context(|| format!("cannot serve metrics on {address}"))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared { latest: Mutex::default(), caps, patience });
        {
            let _inside = runtime.enter();
            runtime.spawn(accept(TcpListener::from_std(listener)?, Arc::clone(&shared)));
        }
        let (stop, stopped) = oneshot::channel();
        std::thread::Builder::new().name("metrics".into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Self { address, shared, _stop_when_dropped: stop })
    }

    /// Where it listens, which tells the port when 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn publish(&self, snapshot: Arc<Snapshot>) {
        *self.shared.latest.lock() = Arc::new(Published { snapshot, page: OnceLock::new() });
    }
}

impl Shared {
    fn answer(&self, request: &Request<Incoming>) -> Response<Full<Bytes>> {
        let (status, body) = match (request.method(), request.uri().path()) {
            (&Method::GET | &Method::HEAD, "/metrics") => match self.page() {
                Some(page) => (StatusCode::OK, page),
                None => (StatusCode::INTERNAL_SERVER_ERROR, "The metrics could not be written.\n".into()),
            },
            (_, "/metrics") => (StatusCode::METHOD_NOT_ALLOWED, "Only GET and HEAD are served.\n".into()),
            _ => (StatusCode::NOT_FOUND, "rocemon's metrics are at /metrics.\n".into()),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(page::CONTENT_TYPE));
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        response
    }

    fn page(&self) -> Option<Bytes> {
        let published = Arc::clone(&self.latest.lock());
        let render = || series::render(Arc::clone(&published.snapshot), self.caps).ok().map(Bytes::from);
        published.page.get_or_init(render).clone()
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MOST_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(tokio::spawn(serve(stream, Arc::clone(&shared))));
        // A request that has arrived is answered before a burst of later connections can push it out.
        tokio::task::yield_now().await;
    }
}

async fn serve(stream: TcpStream, shared: Arc<Shared>) {
    let service = hyper::service::service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(shared.answer(&request)))
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(shared.patience.to_ask)
        .max_buf_size(LONGEST_REQUEST)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    // A client that fails or is too slow has only itself to tell.
    let _ = tokio::time::timeout(shared.patience.in_all, connection).await;
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn start(to_ask: Duration) -> Server {
        let address = ([127, 0, 0, 1], 0).into();
        Server::with_patience(address, Caps::default(), Patience { to_ask, in_all: HOUR }).unwrap()
    }

    fn connect(server: &Server) -> TcpStream {
        let stream = TcpStream::connect(server.address()).unwrap();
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
        for packets in [7, 8] {
            let mut snapshot = Snapshot::default();
            snapshot.totals.packets = packets;
            server.publish(Arc::new(snapshot));
            assert!(
                ask(connect(&server), "GET /metrics?x")
                    .contains(&format!("\nrocemon_packets_total {packets}\n"))
            );
        }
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
        let error = Server::start(server.address(), Caps::default()).err().unwrap();
        assert!(format!("{error:#}").contains(&format!("{}: Address already in use", server.address())));
    }
}
