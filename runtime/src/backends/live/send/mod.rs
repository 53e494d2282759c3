//! Sends each queue's frames on time, within the port's speed and in the order of their conversations.

pub(super) mod backlog;
pub(super) mod link_budget;
pub(super) mod overdue;
pub(super) mod pacer;
pub(super) mod reply_order;
pub(super) mod source;
