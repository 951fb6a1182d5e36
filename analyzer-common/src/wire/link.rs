/// The header a frame starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Ethernet,
    /// No link header: IPv4 or IPv6, told apart by the first nibble.
    Ip,
    /// The link header has been stripped (Linux cooked, IPoIB) and named this EtherType.
    EtherType(u16),
    /// Native InfiniBand, from the local route header on.
    InfiniBand,
}
