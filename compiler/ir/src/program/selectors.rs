//! Which of a subject's frames a result is about.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trafspec_wire::Protocol;

use super::{FieldRef, Header, Need, Pattern, ResultRef, Subject};
use crate::limits;
use crate::units::{Quantity, Time};

/// The selectors of a result, whose order does not matter. A frame must satisfy them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Selectors {
    /// `.during(from, to)`: frames that are planned to leave at `from` or later, and before `to`.
    pub during: Option<(Time, Time)>,
    /// `.class(dscp)`: frames that are sent with this outer DSCP.
    pub classes: Vec<u8>,
    /// `.where(pattern)`: frames that match as they are sent.
    pub sent: Vec<Pattern>,
    /// `.arrived(pattern)`: frames that match as they arrive.
    pub arrived: Vec<Pattern>,
    /// `.each(field, …)`: there is one part for each value of these that is sent.
    pub each: Vec<FieldRef>,
    /// The fields of the result `distinct(field, …)`.
    pub distinct: Vec<FieldRef>,
}

impl Selectors {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether they are as the compiler writes them. An edited IR file may hold anything.
    pub(crate) fn are_well_formed(&self) -> bool {
        let is_in_trial = |time: Time| (Time::ZERO..=limits::TRIAL_TIME).contains(&time);
        let are_fields = |fields: &[FieldRef]| {
            fields.len() <= limits::FIELDS && fields.iter().all(|field| field.field_type().is_some())
        };
        self.during.is_none_or(|(from, to)| is_in_trial(from) && is_in_trial(to))
            && self.sent.iter().chain(&self.arrived).all(Pattern::is_well_formed)
            && self.arrived.iter().all(Pattern::starts_with_standard_header)
            && are_fields(&self.each)
            && are_fields(&self.distinct)
    }

    /// Whether they look at the Ethernet header, tags or labels of a frame that arrives.
    fn read_link_headers(&self) -> bool {
        let is_of_link = |header: &Header| {
            matches!(
                header.protocol(),
                Some(
                    Protocol::Eth
                        | Protocol::Vlan
                        | Protocol::Mpls
                        | Protocol::Pppoe
                        | Protocol::Snap
                        | Protocol::ControlWord
                )
            )
        };
        let mut matched = self.arrived.iter().flat_map(|pattern| &pattern.headers);
        matched.any(|pattern| is_of_link(&pattern.header)) || self.distinct.iter().any(|it| is_of_link(&it.header))
    }
}

/// As a spec writes them, in one fixed order.
impl fmt::Display for Selectors {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((from, to)) = self.during {
            write!(out, ".during({:.12}, {:.12})", Quantity::from(from), Quantity::from(to))?;
        }
        self.classes.iter().try_for_each(|dscp| write!(out, ".class({dscp})"))?;
        for (word, patterns) in [("where", &self.sent), ("arrived", &self.arrived)] {
            for pattern in patterns {
                write!(out, ".{word}(")?;
                pattern.fmt(out)?;
                write!(out, ")")?;
            }
        }
        for (word, fields) in [("each", &self.each), ("distinct", &self.distinct)] {
            if !fields.is_empty() {
                write!(out, ".{word}({})", Vec::from_iter(fields.iter().map(FieldRef::to_string)).join(", "))?;
            }
        }
        Ok(())
    }
}

impl ResultRef {
    /// Whether it is read from counters that a trial keeps only if it is asked to.
    pub fn is_of_part(&self) -> bool {
        !self.selectors.is_empty() || self.metric.is_counted_on_request()
    }

    /// Its selectors, with the class among them if that is its subject.
    pub fn selectors_with_class(&self) -> Selectors {
        let mut selectors = self.selectors.clone();
        if let Subject::Class(dscp) = self.subject {
            selectors.classes.push(dscp);
        }
        selectors
    }

    /// Everything that a tester must observe to give this result.
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = self.metric.needs().to_vec();
        if self.is_of_part() {
            needs.insert(0, Need::Parts);
        }
        if self.selectors.read_link_headers() {
            needs.push(Need::LinkHeaders);
        }
        needs
    }
}
