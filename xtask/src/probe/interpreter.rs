//! Just enough of a BPF machine to run the probe's fast path, and count the instructions that it takes.

use anyhow::{Context, Result, bail};

/// Addresses are a region's number above an offset, and fit the 32-bit fields of XDP's context.
const REGION_SHIFT: u32 = 24;
const STACK_BYTES: usize = 512;
const MAP_LOOKUP: i32 = 1;
const PRECISE_TIME: i32 = 5;
const CPU_NUMBER: i32 = 8;
const JIFFIES: i32 = 118;

#[derive(Default)]
pub struct Machine {
    regions: Vec<Vec<u8>>,
    /// The address and the key of each array's element.
    elements: Vec<(u64, u64)>,
    /// It costs far more than its one instruction, so only `--record` may read it.
    pub allows_precise_time: bool,
}

impl Machine {
    /// Returns the region's address.
    pub fn add(&mut self, bytes: &[u8]) -> u64 {
        self.regions.push(bytes.to_vec());
        (self.regions.len() as u64) << REGION_SHIFT
    }

    /// Adds an array, of which the probe may look up only this element. Returns the array's address.
    pub fn add_array(&mut self, key: u32, element: &[u8]) -> u64 {
        let address = self.add(element);
        self.elements.push((address, key.into()));
        address
    }

    fn region(&mut self, address: u64) -> Result<&mut Vec<u8>> {
        let number = (address >> REGION_SHIFT).wrapping_sub(1) as usize;
        self.regions.get_mut(number).with_context(|| format!("nothing is at {address:#x}"))
    }

    fn memory(&mut self, address: u64, len: usize) -> Result<&mut [u8]> {
        let offset = (address % (1 << REGION_SHIFT)) as usize;
        self.region(address)?
            .get_mut(offset..offset + len)
            .with_context(|| format!("{address:#x} is out of bounds"))
    }

    fn load(&mut self, address: u64, len: usize) -> Result<u64> {
        let mut word = [0; 8];
        word[..len].copy_from_slice(self.memory(address, len)?);
        Ok(u64::from_le_bytes(word))
    }

    /// Runs from instruction `at` to the exit, and returns the numbers of the instructions that it has run. `constant`
    /// gives what a relocation adds: an address to a 64-bit load, or an instruction's number to a call.
    pub fn run(
        &mut self,
        code: &[u8],
        mut at: usize,
        context: u64,
        constant: impl Fn(usize) -> Option<u64>,
    ) -> Result<Vec<usize>> {
        let (mut registers, mut trace, mut callers) = ([0u64; 11], Vec::new(), Vec::new());
        (registers[1], registers[10]) = (context, self.add(&[0; STACK_BYTES]) + STACK_BYTES as u64);
        let immediate_at = |at: usize| i32::from_le_bytes([4, 5, 6, 7].map(|byte| code[at * 8 + byte]));
        loop {
            trace.push(at);
            let &[opcode, operands, offset_low, offset_high, ..] = &code[at * 8..] else {
                bail!("the code ends")
            };
            let (target, source) = (usize::from(operands & 15), usize::from(operands >> 4));
            let (offset, immediate) =
                (i64::from(i16::from_le_bytes([offset_low, offset_high])), immediate_at(at));
            let operand = if opcode & 8 == 0 { i64::from(immediate) as u64 } else { registers[source] };
            let size = [4, 2, 1, 8][usize::from(opcode >> 3 & 3)];
            at += 1;
            match (opcode & 7, opcode >> 4) {
                (0, _) => {
                    let value = u64::from(immediate as u32) | (immediate_at(at) as u64) << 32;
                    registers[target] = constant(at - 1).unwrap_or(0).wrapping_add(value);
                    at += 1;
                }
                (1, _) => {
                    registers[target] = self.load(registers[source].wrapping_add_signed(offset), size)?
                }
                (class @ (2 | 3), 6 | 7) => {
                    let value = if class == 2 { i64::from(immediate) as u64 } else { registers[source] };
                    let address = registers[target].wrapping_add_signed(offset);
                    self.memory(address, size)?.copy_from_slice(&value.to_le_bytes()[..size]);
                }
                (4, 0xd) if opcode & 8 != 0 => {
                    registers[target] = registers[target].swap_bytes() >> (64 - immediate)
                }
                (4, operation) => {
                    let [left, right] = [registers[target], operand].map(|value| u64::from(value as u32));
                    registers[target] = u64::from(arithmetic(operation, left, right, 31)? as u32);
                }
                (7, operation) => registers[target] = arithmetic(operation, registers[target], operand, 63)?,
                (5, 9) => match callers.pop() {
                    Some((next, saved)) => {
                        let saved: [u64; 11] = saved;
                        registers[6..].copy_from_slice(&saved[6..]);
                        at = next;
                    }
                    None => return Ok(trace),
                },
                (5, 8) if source == 0 => registers[0] = self.call(immediate, registers[1], registers[2])?,
                (5, 8) => {
                    callers.push((at, registers));
                    registers[10] = self.add(&[0; STACK_BYTES]) + STACK_BYTES as u64;
                    at = constant(at - 1)
                        .map_or(at, |start| start as usize + 1)
                        .wrapping_add_signed(immediate as isize);
                }
                (class @ (5 | 6), condition) if condition != 8 => {
                    let widen = |value: u64| if class == 6 { i64::from(value as i32) as u64 } else { value };
                    if holds(condition, widen(registers[target]), widen(operand))? {
                        at = at.wrapping_add_signed(offset as isize);
                    }
                }
                _ => bail!("instruction {} (opcode {opcode:#x}) has no place on the fast path", at - 1),
            }
        }
    }

    /// Only the helpers that the kernel inlines, and the precise clock where it is allowed.
    fn call(&mut self, helper: i32, map: u64, key: u64) -> Result<u64> {
        Ok(match helper {
            MAP_LOOKUP if self.load(key, 4).is_ok_and(|key| self.elements.contains(&(map, key))) => map,
            CPU_NUMBER => 0,
            JIFFIES => 1,
            PRECISE_TIME if self.allows_precise_time => 1,
            _ => bail!("the fast path was left for helper {helper}"),
        })
    }
}

fn arithmetic(operation: u8, left: u64, right: u64, shift_mask: u64) -> Result<u64> {
    Ok(match operation {
        0x0 => left.wrapping_add(right),
        0x1 => left.wrapping_sub(right),
        0x2 => left.wrapping_mul(right),
        0x4 => left | right,
        0x5 => left & right,
        0x6 => left << (right & shift_mask),
        0x7 => left >> (right & shift_mask),
        0x8 => left.wrapping_neg(),
        0xa => left ^ right,
        0xb => right,
        0xc if shift_mask == 31 => (left as i32 >> (right & shift_mask)) as u64,
        0xc => (left as i64 >> (right & shift_mask)) as u64,
        _ => bail!("operation {operation:#x} has no place on the fast path"),
    })
}

fn holds(condition: u8, left: u64, right: u64) -> Result<bool> {
    let (unsigned, signed) = (left.cmp(&right), (left as i64).cmp(&(right as i64)));
    Ok(match condition {
        0x0 => true,
        0x1 => unsigned.is_eq(),
        0x2 => unsigned.is_gt(),
        0x3 => unsigned.is_ge(),
        0x4 => left & right != 0,
        0x5 => unsigned.is_ne(),
        0x6 => signed.is_gt(),
        0x7 => signed.is_ge(),
        0xa => unsigned.is_lt(),
        0xb => unsigned.is_le(),
        0xc => signed.is_lt(),
        0xd => signed.is_le(),
        _ => bail!("there is no condition {condition:#x}"),
    })
}
