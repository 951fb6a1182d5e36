/// The byte order of a file or section. Callers check lengths first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Little,
    Big,
}

macro_rules! read_at {
    ($($integer:ident),*) => {$(
        #[inline(always)]
        pub fn $integer(self, bytes: &[u8], at: usize) -> $integer {
            let mut field = [0; size_of::<$integer>()];
            field.copy_from_slice(&bytes[at..at + size_of::<$integer>()]);
            match self {
                Self::Little => $integer::from_le_bytes(field),
                Self::Big => $integer::from_be_bytes(field),
            }
        }
    )*};
}

impl Order {
    pub const BOTH: [Self; 2] = [Self::Little, Self::Big];

    read_at!(u16, u32, u64);
}
