//! Each view has its own file. To add one, write a function for one of the `adapters`, or implement [`View`] if it
//! has more state. Then give it a [`Tab`] or a [`Link`].

mod adapters;
mod collectors;
mod congestion;
mod connections;
mod devices;
mod diagnoses;
mod flow;
mod flows;
mod groups;
mod heat_map;
mod help;
mod incident;
mod incidents;
mod job;
mod overview;
mod queue_pairs;
mod storage;
mod switchml;
mod tap;
pub mod waiting;
mod worker;
mod workers;

use std::collections::VecDeque;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use strum::{IntoStaticStr, VariantArray};

use self::adapters::{document_view, table_page, table_view};
use super::baseline::Baseline;
use super::filter::Filter;
use super::keys::Action;
use crate::model::{Diagnosis, FlowDetail, FlowId, Incident, Name, PortName, Qpn, Snapshot};

/// The hints of a view that is mostly one table.
const TABLE_ACTIONS: &[Action] = &[Action::Open, Action::Filter, Action::Sort];

/// Everything that a view draws from.
pub struct Scene<'a> {
    /// Counted from the last reset. Take flows and pairs from `whole`: after a reset there are none here.
    pub snapshot: &'a Snapshot,
    /// Counted from the start, as is `detail`. Read the counters of flows and pairs through `baseline`.
    pub whole: &'a Snapshot,
    pub baseline: &'a Baseline,
    pub detail: Option<&'a FlowDetail>,
    pub filter: Filter<'a>,
    pub notices: &'a VecDeque<String>,
}

impl Scene<'_> {
    /// The text that stands in for a table with no rows.
    fn empty_text<'t>(&self, unfiltered: &'t str) -> &'t str {
        if self.filter.is_empty() { unfiltered } else { "Nothing matches the filter. Esc clears it." }
    }
}

pub trait View {
    /// Returns where Enter would lead.
    fn draw(&mut self, scene: &Scene, area: Rect, buffer: &mut Buffer) -> Option<Link>;

    fn act(&mut self, action: Action);

    /// The actions that get a hint on the bottom line, most useful first.
    fn actions(&self) -> &'static [Action] {
        TABLE_ACTIONS
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
pub enum Tab {
    Diagnoses,
    Overview,
    Flows,
    Connections,
    Incidents,
    Congestion,
    Map,
    Tap,
    #[strum(serialize = "SwitchML")]
    SwitchMl,
    Devices,
    #[strum(serialize = "QPs")]
    QueuePairs,
    Storage,
    Job,
    Collectors,
}

impl Tab {
    /// In the order of their number keys, from 0.
    pub fn offered(snapshot: &Snapshot) -> Vec<Self> {
        if snapshot.is_of_devices_only() {
            return vec![Self::Diagnoses, Self::Devices, Self::QueuePairs, Self::Incidents];
        }
        let has_switchml = snapshot.workers.iter().any(|worker| worker.switchml.is_some());
        let is_offered = |tab: &Self| match tab {
            Self::SwitchMl => has_switchml,
            Self::Devices | Self::QueuePairs => !snapshot.devices.is_empty(),
            Self::Storage => !snapshot.storage.is_empty(),
            Self::Job => !snapshot.jobs.is_empty(),
            Self::Collectors => snapshot.collectors.is_some(),
            Self::Flows | Self::Connections | Self::Tap => snapshot.collectors.is_none(),
            _ => true,
        };
        Self::VARIANTS.iter().copied().filter(is_offered).collect()
    }

    pub fn title(self) -> &'static str {
        self.into()
    }

    /// For a narrow screen.
    pub fn short_title(self) -> &'static str {
        match self {
            Self::Diagnoses => "Diag",
            Self::Connections => "Conns",
            Self::Congestion => "Cong",
            _ => self.title(),
        }
    }

    pub fn view(self) -> Box<dyn View> {
        match self {
            Self::Diagnoses => table_view(diagnoses::draw),
            Self::Overview => Box::<overview::Overview>::default(),
            Self::Flows => table_page(flows::Selection::All, flows::draw),
            Self::Connections => table_view(connections::draw),
            Self::Incidents => table_view(incidents::draw),
            Self::Congestion => table_view(congestion::draw),
            Self::Devices => table_view(devices::draw),
            Self::QueuePairs => table_page(None, queue_pairs::draw),
            Self::Map => Box::<heat_map::HeatMap>::default(),
            Self::Job => Box::<job::JobView>::default(),
            Self::Storage => table_view(storage::draw),
            Self::Collectors => table_view(collectors::draw),
            Self::Tap => document_view(tap::describe),
            Self::SwitchMl => Box::<switchml::SwitchMl>::default(),
        }
    }
}

/// A page that Enter can open. Those with a `String` carry their title.
#[derive(Clone, Debug, PartialEq)]
pub enum Link {
    Diagnosis(Arc<Diagnosis>),
    Group(groups::Membership),
    Worker(Name),
    Flows(flows::Selection, String),
    Flow(FlowId, String),
    /// The incidents that fold into one row with this one.
    Repeats(Arc<Incident>),
    Incident(Arc<Incident>),
    QueuePairs(u8),
    /// The QPs of one of this host's ports.
    Port(PortName),
    Help,
}

impl Link {
    fn to_flow(id: FlowId, sender: &str, receiver: &str, qpn: Qpn) -> Self {
        Self::Flow(id, format!("{sender} → {receiver} QP {qpn:#x}"))
    }

    pub fn title(&self) -> String {
        match self {
            Self::Diagnosis(diagnosis) => diagnosis.id.to_string(),
            Self::Group(membership) => membership.title().to_owned(),
            Self::Worker(name) => name.to_string(),
            Self::Flows(_, title) | Self::Flow(_, title) => title.clone(),
            Self::Repeats(incident) => incidents::verdict(incident),
            Self::Incident(incident) => incident.time.time_of_day(),
            Self::QueuePairs(worker) => format!("worker {worker}"),
            Self::Port(port) => port.to_string(),
            Self::Help => "Keys".to_owned(),
        }
    }

    pub fn view(&self) -> Box<dyn View> {
        match self.clone() {
            Self::Diagnosis(diagnosis) => Box::new(diagnoses::DiagnosisPage::new(diagnosis)),
            Self::Group(membership) => table_page(membership, groups::draw_members),
            Self::Worker(name) => table_page(name, worker::draw),
            Self::Flows(selection, _) => table_page(selection, flows::draw),
            Self::Flow(id, _) => table_page(id, flow::draw),
            Self::Repeats(incident) => table_page(incident, incidents::draw_repeats),
            Self::Incident(incident) => Box::new(incident::IncidentPage::new(incident)),
            Self::QueuePairs(worker) => table_page(Some(worker), switchml::draw_queue_pairs),
            Self::Port(port) => table_page(Some(port), queue_pairs::draw),
            Self::Help => document_view(help::describe),
        }
    }
}
