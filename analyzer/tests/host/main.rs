//! `devices`, `doctor` and `check`, on made-up hosts, captures and veth pairs.

mod answer;
mod azure;
mod check;
mod devices;
mod doctor;
mod perftest;
mod traffic;
mod tree;
