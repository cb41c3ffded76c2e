//! The body of a unary request or answer: its bytes as sent, and the message that they hold.

use bytes::Bytes;

use crate::{
    csi::{Message, schema::Schema},
    grpc::frame,
};

#[derive(Clone, Default)]
pub struct Payload {
    wire: Bytes,
    decoded: Option<(&'static Schema, Bytes)>,
}

impl Payload {
    /// `plain` is the message in `wire`, unframed and decompressed, if it could be had.
    pub fn new(schema: &'static Schema, wire: Bytes, plain: Option<Bytes>) -> Self {
        let plain = plain.filter(|bytes| Message { schema, bytes }.is_well_formed());
        Self { wire, decoded: plain.map(|plain| (schema, plain)) }
    }

    pub fn from_message(schema: &'static Schema, message: &[u8]) -> Self {
        let wire = frame::wrap(message);
        let plain = wire.slice(frame::PREFIX..);
        Self::new(schema, wire, Some(plain))
    }

    pub fn wire(&self) -> &Bytes {
        &self.wire
    }

    /// `None` if the body cannot be decoded. It is forwarded all the same.
    pub fn message(&self) -> Option<Message<'_>> {
        self.decoded.as_ref().map(|(schema, bytes)| Message { schema, bytes })
    }
}
