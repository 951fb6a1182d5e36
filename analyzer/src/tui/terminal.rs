//! Puts the terminal in raw mode, and restores it however the program ends.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{panic, thread};

use anyhow::{Context, Result, ensure};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{self, Event, KeyEvent};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute, style};
use signal_hook::consts::{SIGQUIT, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

/// Signals that end the program at once. The caller catches those that shut it down cleanly.
const FATAL_SIGNALS: [i32; 3] = [SIGQUIT, SIGUSR1, SIGUSR2];

static TAKEN: AtomicBool = AtomicBool::new(false);

pub enum Input {
    Key(KeyEvent),
    Resized,
    /// The terminal hung up, or a panic on another thread restored it.
    Gone,
}

pub struct Screen {
    /// Its destructor would panic if the terminal had hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    inputs: Receiver<Input>,
}

impl Screen {
    pub fn open() -> Result<Self> {
        ensure!(io::stdout().is_terminal(), "the screen needs a terminal, and standard output is not one");
        let terminal = ManuallyDrop::new(Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?);
        let signals = Signals::new(FATAL_SIGNALS)?;
        let report_panic = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore();
            report_panic(panic);
        }));

        terminal::enable_raw_mode().context("cannot read keys from the terminal")?;
        TAKEN.store(true, Ordering::SeqCst);
        let (sender, inputs) = mpsc::channel();
        let screen = Self { terminal, inputs };
        execute!(io::stdout(), EnterAlternateScreen, terminal::Clear(terminal::ClearType::All))?;
        // On its own thread because crossterm never returns from reading a terminal that has hung up.
        thread::Builder::new().name("keys".to_owned()).spawn(move || read_inputs(&sender, signals))?;
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Buffer)) -> Result<()> {
        if !is_usable() {
            return Ok(());
        }
        match self.terminal.draw(|frame| draw(frame.buffer_mut())) {
            Err(error) if is_usable() => Err(error).context("cannot draw on the terminal"),
            _ => Ok(()),
        }
    }

    pub fn input(&self, timeout: Duration) -> Option<Input> {
        match self.inputs.recv_timeout(timeout) {
            Ok(input) => Some(input),
            Err(RecvTimeoutError::Timeout) if is_usable() => None,
            Err(_) => Some(Input::Gone),
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

/// A terminal that has hung up fails `is_terminal`.
fn is_usable() -> bool {
    TAKEN.load(Ordering::SeqCst) && io::stdout().is_terminal()
}

fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), style::ResetColor, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

fn read_inputs(inputs: &Sender<Input>, mut signals: Signals) -> Result<()> {
    while TAKEN.load(Ordering::SeqCst) {
        if let Some(signal) = signals.pending().next() {
            restore();
            signal_hook::low_level::emulate_default_handler(signal)?;
        }
        if event::poll(Duration::from_millis(50))? {
            match event::read()? {
                Event::Key(key) => inputs.send(Input::Key(key))?,
                Event::Resize(..) => inputs.send(Input::Resized)?,
                _ => {}
            }
        }
    }
    Ok(())
}
