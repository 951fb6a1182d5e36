//! `devices`, `doctor`, `check` and endpoint mode, on made-up hosts, captures and veth pairs.

mod azure;
mod check;
mod devices;
mod doctor;
mod endpoint;
mod output;
mod perftest;
mod traffic;
mod tree;
