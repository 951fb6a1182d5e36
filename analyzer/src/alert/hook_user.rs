//! `--hook-user`: whom hooks run as, and who owns the recordings.

use anyhow::{Context, Result, ensure};
use nix::unistd::User;
use rustix::process::{Gid, Uid, geteuid};

use crate::privilege::{self, Capabilities};

/// The capabilities needed to start a hook as another user, and to kill it.
pub const SWITCH_USER: Capabilities =
    Capabilities::SETUID.union(Capabilities::SETGID).union(Capabilities::KILL);

/// A user other than the one that this process runs as.
#[derive(Clone, Debug)]
pub struct HookUser {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    /// Its entry in the user database; a bare number has none.
    pub entry: Option<User>,
}

impl HookUser {
    /// The user named, or else whoever typed `sudo`. `None` if that is who this process is already.
    pub fn find(named: Option<&str>) -> Result<Option<Self>> {
        let from_sudo = |variable| std::env::var(variable).ok().filter(|_| geteuid().is_root());
        let Some(name) = named.map(str::to_owned).or_else(|| from_sudo("SUDO_UID")) else { return Ok(None) };
        let user = match name.parse::<u32>() {
            Ok(uid) if uid != u32::MAX => {
                let sudo_gid = from_sudo("SUDO_GID").filter(|_| named.is_none());
                Self::numbered(uid, sudo_gid.and_then(|gid| gid.parse().ok()).unwrap_or(uid))
            }
            _ => {
                let user = User::from_name(&name).ok().flatten();
                Self::of(user.with_context(|| format!("there is no user {name:?}"))?)
            }
        };
        if user.uid == geteuid() {
            return Ok(None);
        }
        ensure!(
            privilege::held().contains(SWITCH_USER),
            "running hooks as user {name} takes CAP_SETUID, CAP_SETGID and CAP_KILL; \
             start rocemon with them, or name its own user with --hook-user"
        );
        Ok(Some(user))
    }

    /// `gid` serves if the user database does not know the number.
    fn numbered(uid: u32, gid: u32) -> Self {
        match User::from_uid(uid.into()) {
            Ok(Some(user)) => Self::of(user),
            _ => Self { uid: Uid::from_raw(uid), gid: Gid::from_raw(gid), groups: Vec::new(), entry: None },
        }
    }

    fn of(user: User) -> Self {
        let name = std::ffi::CString::new(user.name.as_str()).unwrap_or_default();
        let groups = nix::unistd::getgrouplist(&name, user.gid).unwrap_or_default();
        let groups = groups.into_iter().map(|group| Gid::from_raw(group.into())).collect();
        Self {
            uid: Uid::from_raw(user.uid.into()),
            gid: Gid::from_raw(user.gid.into()),
            groups,
            entry: Some(user),
        }
    }
}
