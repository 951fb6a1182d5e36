//! Somebody else's XDP and tc programs. Each drops frames of 200 bytes or more, and gives the rest a final pass.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use aya::programs::tc::{NlOptions, TcAttachOptions, qdisc_add_clsact};
use aya::programs::{SchedClassifier, TcAttachType, loaded_programs};
use rocemon_testkit::traffic::send_frame;
use rocemon_testkit::wire::RawSocket;

use crate::devices::{Stack, tool};

const TYPE_TC: u64 = 3;
const TYPE_XDP: u64 = 6;

const fn instruction(code: u8, destination: u8, source: u8, offset: u8, value: u8) -> [u8; 8] {
    [code, source << 4 | destination, offset, 0, value, 0, 0, 0]
}

const XDP_PROGRAM: [[u8; 8]; 7] = [
    instruction(0xb7, 0, 0, 0, 2),   // r0 = XDP_PASS
    instruction(0x61, 2, 1, 0, 0),   // r2 = data
    instruction(0x61, 3, 1, 4, 0),   // r3 = data_end
    instruction(0x07, 2, 0, 0, 200), // r2 += 200
    instruction(0x2d, 2, 3, 1, 0),   // if r2 > r3, skip one
    instruction(0xb7, 0, 0, 0, 1),   // r0 = XDP_DROP
    instruction(0x95, 0, 0, 0, 0),   // exit
];

const TC_PROGRAM: [[u8; 8]; 5] = [
    instruction(0xb7, 0, 0, 0, 0),   // r0 = TC_ACT_OK
    instruction(0x61, 2, 1, 0, 0),   // r2 = len
    instruction(0xa5, 2, 0, 1, 200), // if r2 < 200, skip one
    instruction(0xb7, 0, 0, 0, 2),   // r0 = TC_ACT_SHOT
    instruction(0x95, 0, 0, 0, 0),   // exit
];

/// Returns the program's id. It stays until the device goes.
pub fn attach_xdp(device: &str) -> u32 {
    let (_loaded, id) = load(TYPE_XDP, &XDP_PROGRAM);
    tool("bpftool", &format!("net attach xdpdrv id {id} dev {device}"));
    id
}

/// Attaches it as a classic filter at priority 1, where Cilium puts its own. It stays until dropped.
pub fn attach_tc(device: &str) -> SchedClassifier {
    let (_loaded, id) = load(TYPE_TC, &TC_PROGRAM);
    let info = loaded_programs().flatten().find(|program| program.id() == id).unwrap();
    let mut program = SchedClassifier::from_program_info(info, "foreign".into()).unwrap();
    qdisc_add_clsact(device).unwrap();
    let options = TcAttachOptions::Netlink(NlOptions { priority: 1, ..NlOptions::default() });
    program.attach_with_options(device, TcAttachType::Ingress, options).unwrap();
    program
}

/// Sends a large frame and a small one, of which only the small one may arrive.
pub fn assert_it_works(wire: &RawSocket, qpn: u32) {
    let (stack, mut connection) = (Stack::listen(), crate::connection(qpn));
    connection.payload_len = 1024;
    let (large, small) = (connection.write().frame(), connection.ack().frame());
    send_frame(wire, &large);
    send_frame(wire, &small);
    assert_eq!(stack.next(), small);
}

fn load(program_type: u64, code: &[[u8; 8]]) -> (OwnedFd, u32) {
    const PROG_LOAD: i32 = 5;
    let attributes = [program_type | (code.len() as u64) << 32, code.as_ptr() as u64, c"MIT".as_ptr() as u64];
    // SAFETY: `attributes` is the start of a `bpf_attr` whose pointers outlive the call, and a descriptor that
    // the call returns is nobody else's.
    let program = unsafe {
        let descriptor =
            libc::syscall(libc::SYS_bpf, PROG_LOAD, attributes.as_ptr(), size_of_val(&attributes));
        assert!(descriptor >= 0, "cannot load a program: {}", std::io::Error::last_os_error());
        OwnedFd::from_raw_fd(descriptor as i32)
    };
    let id = program_id(&format!("/proc/self/fdinfo/{}", program.as_raw_fd())).unwrap();
    (program, id)
}

/// The program behind a descriptor, if it is a program or a link.
pub fn program_id(fdinfo: &str) -> Option<u32> {
    std::fs::read_to_string(fdinfo)
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix("prog_id:")?.trim().parse().ok())
}
