//! What keeps the data path's code short: an error in one word, and a mark for rare branches.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

/// A `&'static S` or an `Arc<A>` in one word, so that a result is returned in registers. The lowest bit marks the `Arc`.
pub struct StaticOrArc<S: 'static, A>(NonNull<()>, PhantomData<(&'static S, Arc<A>)>);

// SAFETY: it stands for one of the two, and these bounds are theirs.
unsafe impl<S: Sync, A: Send + Sync> Send for StaticOrArc<S, A> {}
// SAFETY: as above.
unsafe impl<S: Sync, A: Send + Sync> Sync for StaticOrArc<S, A> {}

impl<S, A> StaticOrArc<S, A> {
    pub const fn from_static(value: &'static S) -> Self {
        const { assert!(align_of::<S>() > 1) };
        Self(NonNull::new(std::ptr::from_ref(value).cast_mut().cast()).unwrap(), PhantomData)
    }

    pub fn new(value: A) -> Self {
        const { assert!(align_of::<A>() > 1) };
        let marked = Arc::into_raw(Arc::new(value)).cast_mut().map_addr(|address| address | 1);
        Self(NonNull::new(marked.cast()).expect("its lowest bit is set"), PhantomData)
    }

    fn arc(&self) -> Option<*const A> {
        (self.0.addr().get() & 1 != 0)
            .then(|| self.0.as_ptr().map_addr(|address| address & !1).cast_const().cast())
    }

    /// The `Arc`'s value, or else the static one.
    pub fn get(&self) -> Result<&A, &'static S> {
        // SAFETY: the bit tells which it was made from, and it holds a count of an `Arc`.
        unsafe { self.arc().map(|value| &*value).ok_or_else(|| self.0.cast().as_ref()) }
    }
}

impl<S, A> Clone for StaticOrArc<S, A> {
    fn clone(&self) -> Self {
        if let Some(value) = self.arc() {
            // SAFETY: from `Arc::into_raw`, and this holds a count.
            unsafe { Arc::increment_strong_count(value) };
        }
        Self(self.0, PhantomData)
    }
}

impl<S, A> Drop for StaticOrArc<S, A> {
    #[inline]
    fn drop(&mut self) {
        if let Some(value) = self.arc() {
            // SAFETY: from `Arc::into_raw`, and this gives up its count.
            unsafe { Arc::decrement_strong_count(value) };
        }
    }
}
