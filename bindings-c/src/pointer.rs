//! The pointers that C passes to a call during which a callback or a destructor may run.
//!
//! A Rust reference would promise that nothing frees or changes its target until the call returns, and C code may do
//! either. The header shows both types as plain pointers.

#[repr(transparent)]
pub struct Borrowed<T>(*const T);

#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Clone> Borrowed<T> {
    pub const NULL: Self = Self(std::ptr::null());

    /// A handle of the call's own. Take it before anything that may run C code.
    pub fn cloned(self) -> Option<T> {
        // SAFETY: C passes NULL or a handle that is alive when the call begins, and the reference ends here.
        unsafe { self.0.as_ref() }.cloned()
    }
}

impl<T> Out<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn set(&self, value: T) {
        if !self.is_null() {
            // SAFETY: C passes NULL or a place that may be written until the call returns.
            unsafe { self.0.write(value) }
        }
    }
}
