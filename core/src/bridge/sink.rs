//! Lays a value out piece by piece, so that each host builds its own kind of value with no JSON in between.

use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::Error;

/// Hears the pieces of a JSON value, in order.
pub trait Sink {
    fn null(&mut self);
    fn boolean(&mut self, value: bool);
    fn integer(&mut self, value: i128);
    /// Always finite.
    fn float(&mut self, value: f64);
    fn text(&mut self, text: &str);
    /// Names the next value of the object that is open.
    fn key(&mut self, key: &str);
    fn begin_list(&mut self);
    fn begin_object(&mut self);
    /// Closes the latest list or object.
    fn end(&mut self);
}

/// Gives the sink what `serde_json` would write.
pub fn pour(value: &(impl Serialize + ?Sized), sink: &mut dyn Sink) {
    value.serialize(&mut Pourer { sink, is_key: false }).expect("our types have only string keys");
}

struct Pourer<'a> {
    sink: &'a mut dyn Sink,
    is_key: bool,
}

/// A list or an object, and how many have to be closed with it: a variant wraps its fields in one more.
struct Open<'p, 'a>(&'p mut Pourer<'a>, u8);

impl<'a> Pourer<'a> {
    fn open(&mut self, variant: Option<&str>, begin: fn(&mut (dyn Sink + 'a))) -> Result<Open<'_, 'a>, Error> {
        if let Some(variant) = variant {
            self.sink.begin_object();
            self.sink.key(variant);
        }
        begin(self.sink);
        Ok(Open(self, 1 + u8::from(variant.is_some())))
    }
}

macro_rules! scalars {
    ($($method:ident($kind:ty) => $piece:ident),*) => {$(
        fn $method(self, value: $kind) -> Result<(), Error> {
            self.sink.$piece(value.into());
            Ok(())
        }
    )*};
}

impl<'p, 'a> Serializer for &'p mut Pourer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Open<'p, 'a>;
    type SerializeTuple = Open<'p, 'a>;
    type SerializeTupleStruct = Open<'p, 'a>;
    type SerializeTupleVariant = Open<'p, 'a>;
    type SerializeMap = Open<'p, 'a>;
    type SerializeStruct = Open<'p, 'a>;
    type SerializeStructVariant = Open<'p, 'a>;

    scalars! {
        serialize_bool(bool) => boolean,
        serialize_i8(i8) => integer, serialize_i16(i16) => integer, serialize_i32(i32) => integer,
        serialize_i64(i64) => integer, serialize_u8(u8) => integer, serialize_u16(u16) => integer,
        serialize_u32(u32) => integer, serialize_u64(u64) => integer
    }

    fn serialize_f32(self, value: f32) -> Result<(), Error> {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Result<(), Error> {
        if value.is_finite() {
            self.sink.float(value)
        } else {
            self.sink.null()
        }
        Ok(())
    }

    fn serialize_char(self, value: char) -> Result<(), Error> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, text: &str) -> Result<(), Error> {
        if std::mem::take(&mut self.is_key) {
            self.sink.key(text)
        } else {
            self.sink.text(text)
        }
        Ok(())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Error> {
        self.collect_seq(bytes)
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.sink.null();
        Ok(())
    }

    fn serialize_unit_struct(self, _: &str) -> Result<(), Error> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<(), Error> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result<(), Error> {
        self.collect_map([(variant, value)])
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Open<'p, 'a>, Error> {
        self.open(None, Sink::begin_list)
    }

    fn serialize_tuple(self, _: usize) -> Result<Open<'p, 'a>, Error> {
        self.open(None, Sink::begin_list)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Open<'p, 'a>, Error> {
        self.open(None, Sink::begin_list)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Open<'p, 'a>, Error> {
        self.open(Some(variant), Sink::begin_list)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Open<'p, 'a>, Error> {
        self.open(None, Sink::begin_object)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Open<'p, 'a>, Error> {
        self.open(None, Sink::begin_object)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Open<'p, 'a>, Error> {
        self.open(Some(variant), Sink::begin_object)
    }
}

impl Open<'_, '_> {
    fn close(self) -> Result<(), Error> {
        (0..self.1).for_each(|_| self.0.sink.end());
        Ok(())
    }
}

/// Serde has a trait for each kind of list and object, and they differ only in their names.
macro_rules! containers {
    ($($kind:ident::$method:ident($($key:ident)?)),*) => {$(
        impl ser::$kind for Open<'_, '_> {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result<(), Error> {
                $(self.0.sink.key($key);)?
                value.serialize(&mut *self.0)
            }

            fn end(self) -> Result<(), Error> {
                self.close()
            }
        }
    )*};
}

containers! {
    SerializeSeq::serialize_element(), SerializeTuple::serialize_element(), SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(), SerializeStruct::serialize_field(key),
    SerializeStructVariant::serialize_field(key)
}

impl ser::SerializeMap for Open<'_, '_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.0.is_key = true;
        key.serialize(&mut *self.0)?;
        if self.0.is_key { Err(Error::custom("a key must be a string")) } else { Ok(()) }
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        value.serialize(&mut *self.0)
    }

    fn end(self) -> Result<(), Error> {
        self.close()
    }
}
