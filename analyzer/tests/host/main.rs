//! `devices`, `doctor` and `check`, on made-up hosts, captures and veth pairs.

mod azure;
mod check;
mod devices;
mod doctor;
mod output;
mod perftest;
mod traffic;
mod tree;
