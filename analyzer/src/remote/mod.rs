//! Reaching a running `live` through its Unix socket.
