//! What a column's heading says that the column holds.

const ADDRESS_WORDS: &[&str] = &["ip", "ips", "ipv", "address", "addresses", "addr", "gid", "gids"];
/// A column such as `rail0` may hold the address of that NIC, or something else about it.
const NIC_WORDS: &[&str] = &[
    "roce", "rdma", "rail", "nic", "hca", "ib", "eth", "en", "eno", "ens", "enp", "bond", "mlx", "ionic",
    "backend",
];
const SUBNET_WORDS: &[&str] = &["subnet", "subnets", "network", "net", "cidr", "prefix", "range"];
const AGENT_WORDS: &[&str] = &["sflow", "agent"];
const SWITCH_WORDS: &[&str] = &["switch", "leaf", "spine", "tor"];
/// These make a heading speak of something that the worker uses or belongs to, and not of the worker.
#[rustfmt::skip]
const OTHER_WORDS: &[&str] = &[
    "gateway", "gw", "router", "route", "hop", "nexthop", "uplink", "peer", "remote", "neighbor", "neighbour",
    "mask", "netmask", "broadcast", "dns", "nameserver", "ntp", "dhcp", "nfs", "proxy", "nat", "vip", "public",
    "external", "bmc", "ipmi", "idrac", "ilo", "pdu", "collector",
    "rack", "row", "room", "site", "zone", "cluster", "chassis", "slot", "rank", "numa", "vlan",
];
/// What a name may be the name of, the likeliest first. A pod is often a group of racks.
const NAME_WORDS: [&[&str]; 6] = [
    &["worker"],
    &["host"],
    &["node", "server", "machine", "computer"],
    &["fqdn"],
    &["instance", "system"],
    &["device", "pod"],
];
/// An interface's name has up to three, as in `ens1f0np0`. With more it is a host's name: `ip-10-0-0-1`.
const MAX_NUMBERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heading {
    Name(NameRank),
    Address,
    Nic,
    Subnet,
    Mac,
    /// The address of a switch's sFlow agent.
    Agent,
    /// The name of a switch, which in a sheet of hosts is the one that each is plugged into.
    Switch,
    Other,
    Unknown,
}

/// Of several columns that may hold the name, the lowest is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NameRank {
    is_id: bool,
    word: usize,
    /// `GPU host`, and not `host`.
    is_qualified: bool,
    /// `host`, and not `host name`.
    is_implied: bool,
}

impl Heading {
    pub fn of(text: &str) -> Self {
        let (words, numbers) = words(text);
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let has = |list: &[&str]| words.iter().any(|word| list.contains(word));
        let name = name_rank(&words).filter(|_| numbers == 0);
        match () {
            () if numbers > MAX_NUMBERS || text.contains('=') => Self::Unknown,
            () if words == ["dns", "name"] => Self::of("fqdn"),
            () if has(OTHER_WORDS) => Self::Other,
            () if has(AGENT_WORDS) => Self::Agent,
            () if has(SWITCH_WORDS) && (words.len() == 1 || words[1..] == ["name"]) => Self::Switch,
            () if has(SWITCH_WORDS) => Self::Other,
            () if has(&["mac", "macs", "hwaddr"]) => Self::Mac,
            () if has(SUBNET_WORDS) => Self::Subnet,
            () if has(ADDRESS_WORDS) => Self::Address,
            () if has(NIC_WORDS) && (name.is_none() || has(&["device"])) => Self::Nic,
            () => name.map_or(Self::Unknown, Self::Name),
        }
    }

    pub fn is_name(self) -> bool {
        matches!(self, Self::Name(_))
    }

    pub fn is_address(self) -> bool {
        matches!(self, Self::Address | Self::Subnet | Self::Mac | Self::Agent)
    }
}

/// Whether it says `address` or `IP`, and nothing else.
pub fn is_plain_address(text: &str) -> bool {
    let (words, numbers) = words(text);
    let is_plain = |word: &String| ADDRESS_WORDS.contains(&&**word) || word == "subnet";
    !words.is_empty() && numbers <= 1 && words.iter().all(is_plain)
}

fn name_rank(words: &[&str]) -> Option<NameRank> {
    let (subject, suffix) = match words {
        ["name"] => return Some(NameRank::default()),
        [subject @ .., suffix @ ("name" | "id")] => (subject, Some(*suffix)),
        subject => (subject, None),
    };
    let (noun, qualifiers) = subject.split_last()?;
    Some(NameRank {
        is_id: suffix == Some("id"),
        word: 1 + NAME_WORDS.iter().position(|words| words.contains(noun))?,
        is_qualified: !qualifiers.is_empty(),
        is_implied: suffix.is_none(),
    })
}

/// Its words in lower case, and how many numbers are among them.
fn words(text: &str) -> (Vec<String>, usize) {
    let mut words = Vec::new();
    for run in text.split(|letter: char| !letter.is_alphabetic()).filter(|run| !run.is_empty()) {
        let run = run.to_lowercase();
        words.extend(parts(&run).unwrap_or_else(|| vec![&run]).into_iter().map(str::to_owned));
    }
    let numbers = text.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty());
    (words, numbers.count())
}

/// Takes apart words that are written as one, such as `hostname` or `BmcIpAddress`, if all of them are known.
fn parts(run: &str) -> Option<Vec<&str>> {
    const MAX_LEN: usize = 32;
    const PREFIXES: &[&str] = &["name", "id", "mac", "mgmt", "gpu", "default", "private", "primary"];
    let lists = [ADDRESS_WORDS, NIC_WORDS, SUBNET_WORDS, AGENT_WORDS, SWITCH_WORDS, OTHER_WORDS, PREFIXES];
    let known = || lists.into_iter().chain(NAME_WORDS).flatten().copied();
    if known().any(|word| word == run) {
        return Some(vec![run]);
    }
    known().filter(|_| run.len() <= MAX_LEN).find_map(|word| {
        let rest = parts(run.strip_prefix(word)?)?;
        Some([vec![word], rest].concat())
    })
}
