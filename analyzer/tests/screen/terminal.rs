//! The real program on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Instant;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::openpty;
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::Pid;
use rocemon_testkit::process::{TIMEOUT, eventually};
use rustix::termios::{Winsize, tcsetwinsize};

pub struct Terminal {
    pub child: Child,
    /// `None` once the user has hung up.
    user: Option<File>,
    device: File,
    parser: vt100::Parser,
}

impl Terminal {
    pub fn run(command: &mut Command) -> Self {
        Self::run_with(command, |command, device| command.stdin(device))
    }

    /// `connect` gives the command its standard input.
    pub fn run_with(command: &mut Command, connect: impl FnOnce(&mut Command, File) -> &mut Command) -> Self {
        // A sibling test's child must not inherit this terminal before it is marked close-on-exec.
        static SPAWNING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _alone = SPAWNING.lock();
        let pty = openpty(None, None).unwrap();
        let (user, device) = (File::from(pty.master), File::from(pty.slave));
        for end in [&user, &device] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        fcntl(&user, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        set_size(&device, 80, 24);
        let handle = || device.try_clone().unwrap();
        connect(command, handle()).stdout(handle()).stderr(handle());
        command.env("TERM", "xterm-256color").env("LC_ALL", "C.UTF-8");
        if command.get_envs().all(|(name, _)| name != "NO_COLOR") {
            command.env_remove("NO_COLOR");
        }
        // SAFETY: the closure only makes two system calls, which is safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(std::os::fd::BorrowedFd::borrow_raw(1))?)
            });
        }
        Self {
            child: command.spawn().unwrap(),
            user: Some(user),
            device,
            parser: vt100::Parser::new(24, 80, 0),
        }
    }

    pub fn types(&mut self, keys: &str) -> &mut Self {
        self.user.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let contents = self.screen().contents();
            if contents.contains(text) {
                return self;
            }
            assert!(!has_ended && Instant::now() < deadline, "no {text:?} in\n{contents}");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    pub fn screen(&mut self) -> &vt100::Screen {
        let mut output = Vec::new();
        // It ends with `WouldBlock`, having kept what there was.
        let _ = self.user.as_ref().map(|mut user| user.read_to_end(&mut output));
        self.parser.process(&output);
        self.parser.screen()
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.screen();
        self.parser.screen_mut().set_size(rows, columns);
        set_size(&self.device, columns, rows);
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
        self
    }

    pub fn hang_up(&mut self) -> &mut Self {
        self.user = None;
        self
    }

    pub fn ends(&mut self) -> ExitStatus {
        eventually("rocemon ends", || {
            self.screen();
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub fn ends_restored(&mut self) -> ExitStatus {
        let status = self.ends();
        assert!(!self.screen().alternate_screen() && !self.screen().hide_cursor(), "{status}");
        let flags = tcgetattr(self.user.as_ref().unwrap()).unwrap().local_flags;
        assert!(flags.contains(LocalFlags::ECHO | LocalFlags::ICANON), "{status}");
        status
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn set_size(device: &File, columns: u16, rows: u16) {
    tcsetwinsize(device, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}
