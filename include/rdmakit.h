// SPDX-License-Identifier: MIT OR Apache-2.0
// Generated from src/capi by `make header`.

/// @file
/// RDMA connections, messages, reads, writes and atomics in a few calls.
///
/// - A call returns 0 or a count, or a negative `RDK_E*` code; `rdk_last_error` then has the cause.
///   Beyond the errors that it lists, it can give `RDK_EINVAL`, `RDK_ESYSTEM` or `RDK_EINTERNAL`,
///   and on a connection that was only started, the failure of its handshake.
/// - Handles and values are written only on success. After an error, the contents of a buffer being
///   filled are unspecified.
/// - A timeout of `RDK_FOREVER` waits, and 0 never blocks. A signal does not end a wait; `rdk_shutdown` does.
/// - `RDK_EINVAL`, `RDK_EMSGSIZE` and `RDK_ETIMEDOUT` leave a connection usable. `RDK_ECLOSED` and
///   `RDK_ELOST` are final, and come after the messages that had arrived whole.
/// - Handles are opaque, and may be closed in any order. Closing NULL is fine. A forked child opens its
///   own: on inherited ones it gets `RDK_EINVAL`, and the parent is unharmed.
/// - "Threads: any, at once" means that a call needs no lock of the program's, even on one handle.
/// - No call is a cancellation point: a deferred `pthread_cancel` takes effect after the call. A thread's
///   stack may be as small as 16 KiB. Once it has been used, the library stays loaded after `dlclose`.
/// - There is no thread: a connection advances within calls on it, or in its poller.

#ifndef RDMAKIT_H
#define RDMAKIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

struct ibv_mr;
struct ibv_pd;
struct ibv_qp;

/// As a timeout: no limit.
#define RDK_FOREVER (-1)

/// As an option: none, where zero would mean the default.
#define RDK_OFF (-2)

/// How much is logged. The default is `RDK_LOG_WARN`, or what `$RDMAKIT_LOG` names.
typedef enum rdk_log_level {
    RDK_LOG_OFF,
    RDK_LOG_ERROR,
    RDK_LOG_WARN,
    RDK_LOG_INFO,
    RDK_LOG_DEBUG,
    RDK_LOG_TRACE,
} rdk_log_level;

/// How two ends find each other. Both must use the same.
typedef enum rdk_setup {
    /// The RDMA connection manager, addressed by the IP address of an RDMA interface.
    RDK_SETUP_CM,
    /// A TCP connection over any network, which stays open as a sign of life.
    RDK_SETUP_TCP,
} rdk_setup;

/// What a posted operation does, and the fields of `rdk_op` that it uses.
typedef enum rdk_op_kind {
    /// Sends `len` bytes of `data` as a message of any size.
    RDK_OP_SEND,
    /// Reads `len` bytes at `offset` of `remote` into `buffer`.
    RDK_OP_READ,
    /// Writes `len` bytes of `data` at `offset` of `remote`.
    RDK_OP_WRITE,
    /// Writes, and once the bytes are there gives `immediate` to the peer's `rdk_poll`.
    RDK_OP_WRITE_IMMEDIATE,
    /// Adds `value` at `offset` of `remote`.
    RDK_OP_FETCH_ADD,
    /// Puts `value` at `offset` of `remote` if `expected` is there.
    RDK_OP_COMPARE_SWAP,
} rdk_op_kind;

/// The state of a queue pair.
typedef enum rdk_state {
    RDK_QP_RESET,
    RDK_QP_INIT,
    RDK_QP_RTR,
    RDK_QP_RTS,
    RDK_QP_ERR,
} rdk_state;

/// Which end of `rdk_exchange` this is.
typedef enum rdk_side {
    /// Waits at the address for the first caller that sends a whole record.
    RDK_LISTEN,
    /// Calls the address, again and again until something listens.
    RDK_CONNECT,
} rdk_side;

/// The kind of fabric.
typedef enum rdk_link {
    RDK_LINK_INFINIBAND,
    RDK_LINK_ROCE,
    RDK_LINK_IWARP,
} rdk_link;

/// What a call returns when it fails. `rdk_last_error` then tells more.
typedef enum rdk_error {
    /// A bad argument, address or option.
    RDK_EINVAL = -1,
    /// The timeout passed. Also the "would block" of timeout 0.
    RDK_ETIMEDOUT = -2,
    /// The peer closed in good order and all that it sent has been received. On a plain
    /// connection, any disconnect.
    RDK_ECLOSED = -3,
    /// The peer or the path died.
    RDK_ELOST = -4,
    /// The message does not fit. From `rdk_recv`, it stays queued and `rdk_peek` gives its length.
    RDK_EMSGSIZE = -5,
    /// A key, a bound or a right forbids the access.
    RDK_EACCESS = -6,
    /// Nothing listens there, or the listener said no.
    RDK_EREFUSED = -7,
    /// Memory, locked memory or descriptors ran out.
    RDK_ENOMEM = -8,
    /// The device or the connection cannot do that.
    RDK_ENOTSUP = -9,
    /// The handle was shut down.
    RDK_ESHUTDOWN = -10,
    /// There is no usable device.
    RDK_ENODEV = -11,
    /// Something else listens on that port.
    RDK_EADDRINUSE = -12,
    /// The peer speaks another wire or version.
    RDK_EPROTO = -13,
    /// The name does not resolve, or no device reaches the address.
    RDK_EUNREACHABLE = -14,
    /// The operating system or the device failed a call.
    RDK_ESYSTEM = -15,
    /// A bug in rdmakit.
    RDK_EINTERNAL = -16,
} rdk_error;

/// What peers may do to a region. Combine them with `|`.
typedef enum rdk_access {
    RDK_REMOTE_READ = 1,
    RDK_REMOTE_WRITE = 2,
    RDK_REMOTE_ATOMIC = 4,
} rdk_access;

/// What a poller reports, combined with `|`.
typedef enum rdk_event_kind {
    /// A listener has a caller. Call `rdk_accept` or `rdk_next_request` with timeout 0; if that
    /// times out, the handshake goes on in the poller and is reported again.
    RDK_EVENT_REQUEST = 1,
    /// A connection from a `*_start` call is established. Reported once.
    RDK_EVENT_CONNECTED = 2,
    /// A whole message is waiting. Reported for as long as one is.
    RDK_EVENT_READABLE = 4,
    /// There is room for the send that last would have blocked. Reported once for each time.
    RDK_EVENT_WRITABLE = 8,
    /// `rdk_poll` has completions. Reported for as long as it has.
    RDK_EVENT_COMPLETION = 16,
    /// It is over, and has no other event that is watched; `rdk_peek` tells why. Reported until it is
    /// closed or removed.
    RDK_EVENT_CLOSED = 32,
} rdk_event_kind;

/// A reliable connection to one peer.
typedef struct rdk_conn rdk_conn;

/// One device and one protection domain. Every peer connected in a domain can reach every region
/// in it, within the region's rights.
typedef struct rdk_domain rdk_domain;

/// Waits for connections.
typedef struct rdk_listener rdk_listener;

/// One wait for any number of listeners and connections.
typedef struct rdk_poller rdk_poller;

/// A queue pair that is not connected yet, for programs with their own exchange.
typedef struct rdk_qp rdk_qp;

/// Memory that peers can reach, and that reads and writes use without a copy.
typedef struct rdk_region rdk_region;

/// A caller that waits for the program's yes or no.
typedef struct rdk_request rdk_request;

/// Receive buffers that many connections share.
typedef struct rdk_srq rdk_srq;

/// Takes one message, which lasts for the call. It can run on any thread, and must not call rdmakit.
typedef void (*rdk_log_handler)(enum rdk_log_level level, const char *message, void *user);

/// Choices, which are copied. NULL, or a zero field, means the default; `RDK_OFF` means none.
typedef struct rdk_options {
    /// "mlx5_0", "mlx5_0:2", "hardware" or "soft"; else `$RDMAKIT_DEVICE`; else automatic.
    const char *device;
    /// Shares regions between connections. By default each has its own domain.
    struct rdk_domain *domain;
    enum rdk_setup setup;
    /// One message is one bare SEND, as hand-written verbs peers expect.
    bool plain;
    /// The one-way XRC transport: the connector sends and the acceptor receives. Implies `plain`.
    bool xrc;
    /// The partition key. Not with rdma_cm, where the interface decides.
    uint16_t pkey;
    /// Sent with the connect (48 bytes at most; plain, 56) or the accept (188; plain, 196; XRC, 192).
    const void *private_data;
    size_t private_data_len;
    /// Shares receive buffers between connections, which then use its domain and buffer size.
    struct rdk_srq *srq;
    /// The source GID, as an index ("3") or an address. Not with rdma_cm, where the route decides.
    const char *gid;
    /// The most unread bytes kept outside the receive buffers: 64 MiB, or `RDK_OFF`.
    int64_t backlog_limit;
    /// The largest framed message that this end takes: 8 GiB, or `RDK_OFF` for 16 TiB.
    int64_t max_message;
    /// The most bytes that the whole process keeps of unfinished messages that no call is reading.
    /// Past it, the connection that keeps the most is lost: 10 GiB, or `RDK_OFF`.
    int64_t gather_limit;
    /// The payload of one receive buffer, and so the largest plain message: 16 KiB.
    int buffer_size;
    /// Receive buffers: 32 for a connection, 24 if it is plain, 256 for an SRQ. A plain peer may send
    /// this many unread messages at once.
    int recv_depth;
    /// Requests in flight, and posted operations that have not been polled: 128.
    int send_depth;
    /// The most bytes to send inline: as many as the device grants, or `RDK_OFF`.
    int inline_size;
    /// Bounds a connect with its retries, and each handshake of a listener: 10 s, or `RDK_FOREVER`.
    int connect_timeout_ms;
    /// Bounds the flush in `rdk_close`: 5 s, or `RDK_FOREVER`.
    int close_timeout_ms;
    /// A framed connection that is waited on finds a dead path within this: 10 s, or `RDK_OFF`.
    int keepalive_ms;
    /// How long the device retransmits before it gives up: a quarter of the keepalive, at most 2.5 s.
    int retry_ms;
    /// How long a wait spins before it sleeps: 50 microseconds, or `RDK_OFF`.
    int spin_us;
    /// The largest path MTU to use: 256, 512, 1024, 2048 or 4096.
    int mtu;
    /// The traffic class, up to 255; on RoCE v2, the IP header's DSCP and ECN byte.
    int traffic_class;
    /// Room to grow. It must be zero.
    uint8_t reserved[124];
} rdk_options;

/// Names a region to a peer. Send it as bytes: it reads the same on any byte order.
typedef struct rdk_remote {
    uint8_t bytes[32];
} rdk_remote;

/// One operation to post. It is copied, with `*remote`; the memory of `data` and `buffer` is the
/// library's until the completion is polled or the connection closed.
typedef struct rdk_op {
    enum rdk_op_kind kind;
    uint32_t immediate;
    /// Comes back in the completion.
    uint64_t tag;
    const void *data;
    void *buffer;
    size_t len;
    const struct rdk_remote *remote;
    uint64_t offset;
    uint64_t value;
    uint64_t expected;
} rdk_op;

/// The end of a posted operation, or a peer's write with immediate.
typedef struct rdk_completion {
    /// The operation's tag, or the peer's immediate.
    uint64_t tag;
    /// For an atomic, the old number; else the length. Of a peer's write, only the last request counts.
    uint64_t value;
    /// 0, or the code of the failure that ended the connection; `rdk_last_error` has its cause.
    int status;
    /// Whether this is a peer's write with immediate.
    bool from_peer;
} rdk_completion;

/// The events of one listener or connection.
typedef struct rdk_event {
    /// As given when it was added.
    void *user;
    /// The connection, or NULL if it is a listener.
    struct rdk_conn *conn;
    /// The listener, or NULL if it is a connection.
    struct rdk_listener *listener;
    /// `RDK_EVENT_*` flags.
    unsigned int events;
} rdk_event;

/// What a peer needs to reach a queue pair. Numbers are in host byte order.
typedef struct rdk_endpoint {
    /// RoCE needs it; on InfiniBand it may be zero.
    uint8_t gid[16];
    uint32_t qpn;
    /// The first packet sequence number that it sends.
    uint32_t psn;
    /// On InfiniBand it may be zero if the GID is not.
    uint16_t lid;
    /// In bytes; the smaller end's is used. Zero means the same as ours.
    uint16_t mtu;
    /// How many reads and atomics it serves at once. Zero means one.
    uint8_t read_depth;
    uint8_t reserved[3];
} rdk_endpoint;

/// One filled slot of a port's GID table.
typedef struct rdk_gid {
    /// The slot, which can change when addresses are added or removed.
    uint32_t index;
    /// 1 or 2 for RoCE v1 or v2; else 0.
    uint32_t roce_version;
    uint8_t bytes[16];
    /// The same, written as an IPv6 address.
    char text[48];
} rdk_gid;

/// A port and its tables.
typedef struct rdk_port {
    /// From 1.
    uint8_t number;
    /// Whether it can carry traffic.
    bool active;
    uint16_t lid;
    enum rdk_link link;
    /// In bytes.
    uint32_t mtu;
    /// The largest request, in bytes. Larger transfers are split.
    uint32_t max_request;
    const struct rdk_gid *gids;
    size_t gid_count;
    /// The partition keys, without the empty slots at the end.
    const uint16_t *pkeys;
    size_t pkey_count;
    uint8_t reserved[32];
} rdk_port;

/// A device and its limits.
typedef struct rdk_device {
    /// What `options.device` takes.
    char name[64];
    uint64_t guid;
    /// The largest region, in bytes.
    uint64_t max_region;
    uint32_t max_qp;
    /// The most requests in one queue.
    uint32_t max_queue_depth;
    /// The most reads and atomics that one queue pair serves at once.
    uint32_t max_read_depth;
    bool has_atomics;
    bool has_srq;
    bool has_xrc;
    const struct rdk_port *ports;
    size_t port_count;
    uint8_t reserved[32];
} rdk_device;

/// A snapshot of devices.
typedef struct rdk_device_list {
    const struct rdk_device *devices;
    size_t count;
} rdk_device_list;

/// The choices that a connection ended up with.
typedef struct rdk_info {
    char device[64];
    /// The peer's "address:port"; empty if it was connected by hand.
    char peer[72];
    /// The two GIDs, written as IPv6 addresses.
    char gid[48];
    char peer_gid[48];
    /// The largest message that can be sent.
    uint64_t max_message;
    /// The largest message that fits one buffer, and so the most that can be reserved.
    uint32_t buffer_size;
    uint32_t inline_size;
    /// The path MTU in bytes.
    uint32_t mtu;
    uint32_t qpn;
    /// The device's port.
    uint8_t port;
    bool plain;
    uint8_t reserved[62];
} rdk_info;

/// What a connection has done so far.
typedef struct rdk_counters {
    uint64_t messages_sent;
    uint64_t bytes_sent;
    uint64_t messages_received;
    uint64_t bytes_received;
    /// Reads, writes and atomics posted.
    uint64_t transfers;
    /// Requests posted to the send queue, the library's own included.
    uint64_t work_requests;
    /// Times that a send had to wait for credits or for room.
    uint64_t send_stalls;
    /// Keepalive probes sent.
    uint64_t probes;
    uint64_t reserved[8];
} rdk_counters;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/// Returns a few words for a code.
///
/// - Errors: none. A number that is no code gives "success" from 0 up, and else "unknown error".
/// - Buffers: the text is static.
/// - Threads: any, at once.
const char *rdk_strerror(int code);

/// Returns the step, the cause and the remedy of this thread's last failure.
///
/// - Errors: none. Before the first failure it gives "no error".
/// - Buffers: the text lasts until the thread's next failure, or its exit.
/// - Threads: each has its own text, so call it on the thread that got the code. It works in `atexit` handlers.
const char *rdk_last_error(void);

/// Returns the library's version, such as "1.2.3".
///
/// - Errors: none.
/// - Buffers: the text is static.
/// - Threads: any, at once.
const char *rdk_version(void);

/// Sends the messages up to `level` to `handler`, or to stderr if that is NULL.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: `user` must last for as long as the handler can run.
/// - Threads: any, at once. A message under way on another thread may still reach the old handler after the
///   call has returned.
int rdk_set_log(enum rdk_log_level level, rdk_log_handler handler, void *user);

/// Listens on "host:port", "[IPv6]:port" or ":port". Port 0 picks a free one.
///
/// - Errors: `RDK_EADDRINUSE`; `RDK_EUNREACHABLE` if no device has the address; `RDK_EACCESS` for a
///   privileged port, or without the right to use rdma_cm; `RDK_ENOTSUP` for an option that no device
///   suits; `RDK_ENODEV`, `RDK_ENOMEM`.
/// - Buffers: `address` and `options` are copied.
/// - Threads: any, at once.
int rdk_listen(const char *address, const struct rdk_options *options, struct rdk_listener **listener);

/// Returns the port that a listener listens on.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: none.
/// - Threads: any, at once.
int rdk_listener_port(const struct rdk_listener *listener);

/// Accepts the next caller that completes its handshake. A bad caller never fails it, and a slow one delays
/// no other. Handshakes advance only within this call or the listener's poller.
///
/// - Errors: `RDK_ETIMEDOUT`, `RDK_ESHUTDOWN`, `RDK_ENOMEM`; `RDK_ENODEV` once every device that it can
///   answer on is gone.
/// - Buffers: none.
/// - Threads: any, at once. Each connection goes to one of them.
int rdk_accept(struct rdk_listener *listener, int timeout_ms, struct rdk_conn **conn);

/// Ends current and later waits on a listener with `RDK_ESHUTDOWN`.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, at once, and signal handlers.
void rdk_listener_shutdown(struct rdk_listener *listener);

/// Stops listening and frees the listener. Accepted connections stay open.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, once no other call uses the listener and no thread holds an event that names it.
void rdk_listener_close(struct rdk_listener *listener);

/// Connects to "host:port" or "[IPv6]:port". While nothing listens there, it tries again until the connect
/// timeout. A framed connection has carried a message each way by the time it returns.
///
/// - Errors: `RDK_EREFUSED` if nothing listened in time, or the listener said no; `RDK_ETIMEDOUT` if it did
///   not answer; `RDK_EPROTO` if it speaks another wire; `RDK_ENOTSUP` for an option that no device suits;
///   `RDK_EACCESS` without the right to use rdma_cm; `RDK_ELOST` if the handshake breaks off;
///   `RDK_EUNREACHABLE`, `RDK_ENODEV`, `RDK_ENOMEM`.
/// - Buffers: `address` and `options` are copied.
/// - Threads: any, at once. No other thread can end the wait; for that, use `rdk_connect_start`.
int rdk_connect(const char *address, const struct rdk_options *options, struct rdk_conn **conn);

/// Starts to connect, and blocks only to look up a host name or an XRC route. The handshake advances in any
/// call that waits on the connection, or in a poller, which reports `RDK_EVENT_CONNECTED` or
/// `RDK_EVENT_CLOSED`. If it fails, each later call gives the error of `rdk_established`.
///
/// - Errors: `RDK_EUNREACHABLE` if the name does not resolve; `RDK_ENOTSUP` for an option that no device
///   suits; `RDK_ENODEV`, `RDK_ENOMEM`.
/// - Buffers: `address` and `options` are copied.
/// - Threads: any, at once.
int rdk_connect_start(const char *address, const struct rdk_options *options, struct rdk_conn **conn);

/// Waits for the handshake of a connection that was only started.
///
/// - Errors: `RDK_ETIMEDOUT` while the handshake goes on; `RDK_ESHUTDOWN`; the others of `rdk_connect`,
///   which are final. No answer within the connect timeout is `RDK_EUNREACHABLE` here.
/// - Buffers: none.
/// - Threads: any, at once.
int rdk_established(struct rdk_conn *conn, int timeout_ms);

/// Gives the peer's private data, on either end, and returns its length. On a plain connection it may be
/// padded. `data` may be NULL.
///
/// - Errors: `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: the bytes last until `rdk_close`.
/// - Threads: any, at once.
ssize_t rdk_conn_private_data(const struct rdk_conn *conn, const void **data);

/// Returns the domain whose regions the peer can reach.
///
/// - Errors: NULL, on a connection that was only started and has no answer yet.
/// - Buffers: the handle is borrowed until `rdk_close`. Regions made in it may outlive that.
/// - Threads: any, at once.
struct rdk_domain *rdk_conn_domain(struct rdk_conn *conn);

/// Ends current and later waits on a connection with `RDK_ESHUTDOWN`. `rdk_close` then waits for the peer
/// at most 25 ms. To stop without losing a reply, use `rdk_shutdown_recv`.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, at once, and signal handlers.
void rdk_shutdown(struct rdk_conn *conn);

/// Begins to close without blocking. A poller then reports only `RDK_EVENT_CLOSED`, once `rdk_close`, which
/// must follow, would not block.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: posted memory stays the library's until `rdk_close`.
/// - Threads: any, at once. Sends that wait on other threads fail.
int rdk_close_start(struct rdk_conn *conn);

/// Flushes for at most the close timeout, tells the peer, and always frees. Returns 0 if the peer's device
/// has all that was sent or posted, as `rdk_flush` would.
///
/// - Errors: `RDK_ETIMEDOUT`, `RDK_ECLOSED`, `RDK_ELOST` or `RDK_ESHUTDOWN`, if some of that may not have
///   arrived.
/// - Buffers: posted memory is the program's again. Borrowed messages, reserved space, private data and the
///   borrowed domain handle end here.
/// - Threads: any, once no other call uses the connection and no thread holds an event that names it.
///   `rdk_shutdown` makes the other calls return.
int rdk_close(struct rdk_conn *conn);

/// Takes a listener's next request, to look at before it is accepted or rejected.
///
/// - Errors: `RDK_ETIMEDOUT`, `RDK_ESHUTDOWN`, `RDK_ENOMEM`; `RDK_ENODEV` once every device that it can
///   answer on is gone.
/// - Buffers: none.
/// - Threads: any, at once. Each request goes to one of them.
int rdk_next_request(struct rdk_listener *listener, int timeout_ms, struct rdk_request **request);

/// Returns the caller's "address:port".
///
/// - Errors: NULL, if the caller has no IP address.
/// - Buffers: the text lasts until the request is answered.
/// - Threads: any, at once.
const char *rdk_request_peer(const struct rdk_request *request);

/// Gives the caller's private data, and returns its length. `data` may be NULL.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: the bytes last until the request is answered.
/// - Threads: any, at once.
ssize_t rdk_request_private_data(const struct rdk_request *request, const void **data);

/// Returns the domain that the connection will have, for regions whose names go with the accept.
///
/// - Errors: NULL, if the device cannot make a domain.
/// - Buffers: the handle is borrowed until the request is answered. Regions made in it may outlive that.
/// - Threads: any, at once.
struct rdk_domain *rdk_request_domain(struct rdk_request *request);

/// Accepts, waits for the handshake, and always frees the request. With NULL, the private data is the
/// listener's. Unlike `rdk_accept`, it blocks for a slow caller and fails for a bad one.
///
/// - Errors: `RDK_ETIMEDOUT` after the connect timeout; `RDK_EPROTO` if the caller speaks another wire;
///   `RDK_ELOST` if the handshake breaks off; those of `rdk_request_accept_start`.
/// - Buffers: `private_data` is copied.
/// - Threads: any, once no other call uses the request.
int rdk_request_accept(struct rdk_request *request,
                       const void *private_data,
                       size_t len,
                       struct rdk_conn **conn);

/// Accepts without waiting, and always frees the request. The handshake goes on as after
/// `rdk_connect_start`. With NULL, the private data is the listener's.
///
/// - Errors: `RDK_EINVAL` if the private data is too long; `RDK_EREFUSED` if the caller has given up;
///   `RDK_EUNREACHABLE`, `RDK_ENOTSUP`, `RDK_ENODEV`, `RDK_ENOMEM`.
/// - Buffers: `private_data` is copied.
/// - Threads: any, once no other call uses the request.
int rdk_request_accept_start(struct rdk_request *request,
                             const void *private_data,
                             size_t len,
                             struct rdk_conn **conn);

/// Rejects and frees the request. The caller gets `RDK_EREFUSED`, with the first 140 bytes of `reason`,
/// which may be NULL, in its `rdk_last_error`.
///
/// - Errors: none. A reason that is not UTF-8 is left out.
/// - Buffers: `reason` is copied.
/// - Threads: any, once no other call uses the request.
void rdk_request_reject(struct rdk_request *request, const char *reason);

/// Sends a message. It arrives whole, once and in order, or not at all.
///
/// Success means that the device has all of it: it needs no further call, though an exit without
/// `rdk_flush` or `rdk_close` may lose it. A blocked send keeps receiving, up to the backlog limit, so both
/// sides may send first.
///
/// - Errors: `RDK_ETIMEDOUT`, and then it will not arrive; `RDK_EMSGSIZE` above the peer's `max_message`,
///   above the buffer size if plain, or with timeout 0 above the window (256 KiB by default), which
///   `rdk_post` is not bound by; `RDK_ENOTSUP` on an XRC acceptor; `RDK_ECLOSED`, `RDK_ELOST`,
///   `RDK_ESHUTDOWN`, `RDK_ENOMEM`.
/// - Buffers: `data` is any memory, and is free again when the call returns.
/// - Threads: any, at once. Their messages do not mix, and one can send while another waits to receive.
int rdk_send(struct rdk_conn *conn, const void *data, size_t len, int timeout_ms);

/// Sends one message for each iovec, as `rdk_send` does; small ones share a work request. Returns how many
/// were sent, from the first on.
///
/// - Errors: those of `rdk_send`, and only if none was sent.
/// - Buffers: the array and the messages are free again when the call returns.
/// - Threads: any, at once. Another thread's message can come between two of the batch.
ssize_t rdk_send_batch(struct rdk_conn *conn, const struct iovec *messages, size_t count, int timeout_ms);

/// Receives a message and returns its length. 0 is an empty message, never the end.
///
/// - Errors: `RDK_EMSGSIZE`, and the message stays queued; `RDK_ETIMEDOUT`, and the part received so far
///   stays in the library; `RDK_ENOTSUP` on an XRC connector; `RDK_ECLOSED`, `RDK_ELOST`, `RDK_ESHUTDOWN`,
///   `RDK_ENOMEM`.
/// - Buffers: `buffer` is any memory, and is written only during the call.
/// - Threads: any, at once. Each message goes to one of them.
ssize_t rdk_recv(struct rdk_conn *conn, void *buffer, size_t capacity, int timeout_ms);

/// Returns the length of the next message, once all of it has arrived. One that is larger than the window
/// is gathered in the library, which costs a copy that `rdk_recv` alone does not.
///
/// - Errors: `RDK_ENOTSUP` on an XRC connector; `RDK_ETIMEDOUT`, `RDK_ECLOSED`, `RDK_ELOST`,
///   `RDK_ESHUTDOWN`, `RDK_ENOMEM`.
/// - Buffers: none.
/// - Threads: any, at once; but another thread may receive that message first.
ssize_t rdk_peek(struct rdk_conn *conn, int timeout_ms);

/// Ends current and later calls of `rdk_recv`, `rdk_peek` and `rdk_borrow` with `RDK_ESHUTDOWN`, and so
/// `rdk_poll` once no posted work is left. All else goes on, and `rdk_close` flushes for its whole timeout. So a
/// server that calls this, joins its threads and closes loses no reply.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, at once, and signal handlers.
void rdk_shutdown_recv(struct rdk_conn *conn);

/// Waits until the peer's device holds all that was sent or posted. Its program may not have read it yet.
/// On iWARP, a plain connection vouches only that the local TCP stack has the bytes.
///
/// - Errors: `RDK_ECLOSED` or `RDK_ELOST` if some of it will never arrive; `RDK_ETIMEDOUT`,
///   `RDK_ESHUTDOWN`.
/// - Buffers: none.
/// - Threads: any, at once. It also waits for what other threads send meanwhile.
int rdk_flush(struct rdk_conn *conn, int timeout_ms);

/// Receives up to `count` messages in place, and returns how many. One that is larger than the buffer size
/// is copied once.
///
/// - Errors: `RDK_EINVAL` before the last loan is released; `RDK_ENOTSUP` on an XRC connector;
///   `RDK_ETIMEDOUT`, `RDK_ECLOSED`, `RDK_ELOST`, `RDK_ESHUTDOWN`, `RDK_ENOMEM`.
/// - Buffers: the messages are read-only, aligned to 8 bytes, and last until `rdk_release` or `rdk_close`.
/// - Threads: any, but a connection has one loan at a time, whichever thread took it.
ssize_t rdk_borrow(struct rdk_conn *conn, struct iovec *messages, size_t count, int timeout_ms);

/// Gives back the messages of the last `rdk_borrow`, if there are any.
///
/// - Errors: `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: the borrowed messages end here.
/// - Threads: any, once no thread reads the messages.
int rdk_release(struct rdk_conn *conn);

/// Waits for room to send, and gives `len` zeroed bytes to build a message in.
///
/// - Errors: `RDK_EINVAL` before the last reservation has ended; `RDK_EMSGSIZE` above the buffer size; the
///   others of `rdk_send`.
/// - Buffers: the space is aligned to 8 bytes, and lasts until `rdk_commit`, `rdk_unreserve` or
///   `rdk_close`.
/// - Threads: any, but a connection has one reservation at a time, whichever thread made it.
int rdk_reserve(struct rdk_conn *conn, size_t len, void **space, int timeout_ms);

/// Sends the first `len` reserved bytes. It waits only if another send has taken the room since.
///
/// - Errors: `RDK_EINVAL` if less than `len` is reserved; the others of `rdk_send`.
/// - Buffers: the reserved space ends here, also on failure.
/// - Threads: any, once no thread writes the space.
int rdk_commit(struct rdk_conn *conn, size_t len, int timeout_ms);

/// Ends a reservation without sending.
///
/// - Errors: `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: the reserved space ends here.
/// - Threads: any, once no thread writes the space.
int rdk_unreserve(struct rdk_conn *conn);

/// Opens a domain on the device that `options` names, else on the one that reaches `host`, which may be
/// NULL.
///
/// - Errors: `RDK_EUNREACHABLE` if the name does not resolve; `RDK_ENODEV`, `RDK_ENOMEM`.
/// - Buffers: `host` and `options` are copied.
/// - Threads: any, at once.
int rdk_domain_open(const char *host, const struct rdk_options *options, struct rdk_domain **domain);

/// Frees a domain's handle. What was made in the domain keeps working, and a borrowed handle is left alone.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, once no other call uses the handle.
void rdk_domain_close(struct rdk_domain *domain);

/// Allocates a zeroed, page-aligned region with these `RDK_REMOTE_*` rights.
///
/// - Errors: `RDK_EINVAL` if `len` is 0; `RDK_ENOMEM`, also at the locked-memory limit; `RDK_ENOTSUP` for a
///   right that the device lacks.
/// - Buffers: the memory lasts until `rdk_region_close`.
/// - Threads: any, at once.
int rdk_region_alloc(struct rdk_domain *domain, size_t len, unsigned int access, struct rdk_region **region);

/// Makes a region of the program's memory. A read-only mapping registers too, with access 0 or
/// `RDK_REMOTE_READ`.
///
/// - Errors: `RDK_EINVAL` if the memory is not mapped, or is read-only and would be written; the others of
///   `rdk_region_alloc`.
/// - Buffers: `data` must stay mapped until `rdk_region_close`, and until posted work that uses it has
///   completed.
/// - Threads: any, at once.
int rdk_region_register(struct rdk_domain *domain,
                        const void *data,
                        size_t len,
                        unsigned int access,
                        struct rdk_region **region);

/// Returns a region's first byte.
///
/// - Errors: NULL, if `region` is NULL.
/// - Buffers: the memory lasts until `rdk_region_close`.
/// - Threads: any, at once. Peers with the right can change the bytes at any time.
void *rdk_region_data(const struct rdk_region *region);

/// Returns the name to give to peers.
///
/// - Errors: all zeros, which names nothing, if `region` is NULL.
/// - Buffers: the name is a value, and works until `rdk_region_close`.
/// - Threads: any, at once.
struct rdk_remote rdk_region_remote(const struct rdk_region *region);

/// Ends a region. Once it returns no peer reaches the memory: a later access gets `RDK_EACCESS` and ends that
/// peer's connection. Work that this program has posted on the memory still completes, and is not waited for.
///
/// - Errors: none.
/// - Buffers: memory from `rdk_region_alloc` is freed, and registered memory is the program's again, once that
///   work has completed.
/// - Threads: any, once no other call uses the handle or the memory.
void rdk_region_close(struct rdk_region *region);

/// Returns a name for a peer that passes its own address and key. It has all rights; `len` UINT64_MAX means
/// unknown.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, at once.
struct rdk_remote rdk_remote_make(uint64_t address, uint64_t len, uint32_t rkey);

/// Gives the parts of a name, for peers that want their own format. Any of the three may be NULL.
///
/// - Errors: none. If `remote` is NULL, nothing is written.
/// - Buffers: none is kept.
/// - Threads: any, at once.
void rdk_remote_parts(const struct rdk_remote *remote, uint64_t *address, uint64_t *len, uint32_t *rkey);

/// Reads from a peer's region. A read is no snapshot: if the target changes the bytes meanwhile, it can
/// give a mix of old and new.
///
/// Verbs cannot cancel, so a deadline or a shutdown that comes after posting ends the connection.
///
/// - Errors: `RDK_EINVAL` for timeout 0; `RDK_EACCESS` if the name's bounds, rights or domain forbid it, or
///   if the peer refuses, which ends the connection; `RDK_ETIMEDOUT` if the deadline passes before posting,
///   and `RDK_ELOST` after; `RDK_ENOTSUP` if the peer serves no reads, and on an XRC acceptor;
///   `RDK_ECLOSED`, `RDK_ESHUTDOWN`, `RDK_ENOMEM`.
/// - Buffers: `to` is any memory; inside a region it is not copied. Once the call has returned, with any
///   result, the device no longer touches it.
/// - Threads: any, at once. Their operations run in the order in which they were queued.
int rdk_read(struct rdk_conn *conn,
             void *to,
             size_t len,
             const struct rdk_remote *from,
             uint64_t offset,
             int timeout_ms);

/// Writes to a peer's region, under the rules of `rdk_read`. The bytes are visible to a peer that receives
/// a later message.
///
/// - Errors: those of `rdk_read`.
/// - Buffers: `from` is any memory; inside a region it is not copied. Once the call has returned, with any
///   result, the device no longer touches it.
/// - Threads: any, at once. Their operations run in the order in which they were queued.
int rdk_write(struct rdk_conn *conn,
              const void *from,
              size_t len,
              const struct rdk_remote *to,
              uint64_t offset,
              int timeout_ms);

/// Adds to a 64-bit number in a peer's region, under the rules of `rdk_read`. It gives the old number
/// unless `old` is NULL.
///
/// - Errors: `RDK_EINVAL` without 8-byte alignment; `RDK_ENOTSUP` if the device has no atomics; the others
///   of `rdk_read`.
/// - Buffers: none is kept.
/// - Threads: any, at once. It is atomic against other peers of the target's device, but not against its
///   CPU.
int rdk_fetch_add(struct rdk_conn *conn,
                  const struct rdk_remote *at,
                  uint64_t offset,
                  uint64_t add,
                  uint64_t *old,
                  int timeout_ms);

/// Replaces a 64-bit number by `desired` if it is `expected`, under the rules of `rdk_fetch_add`. It was
/// replaced if `*old` is `expected`.
///
/// - Errors: those of `rdk_fetch_add`.
/// - Buffers: none is kept.
/// - Threads: any, at once. It is atomic against other peers of the target's device, but not against its
///   CPU.
int rdk_compare_swap(struct rdk_conn *conn,
                     const struct rdk_remote *at,
                     uint64_t offset,
                     uint64_t expected,
                     uint64_t desired,
                     uint64_t *old,
                     int timeout_ms);

/// Posts operations without blocking, and returns how many were taken, from the first on. Up to 16 go
/// behind one doorbell. They run and complete in order, before later sends, and advance in any call that
/// waits on the connection, or in its poller.
///
/// - Errors: only if none was taken. `RDK_ETIMEDOUT` with `send_depth` operations not yet polled, or before
///   the handshake is over; `RDK_EINVAL`, `RDK_EMSGSIZE`, `RDK_EACCESS` or `RDK_ENOTSUP` as from the
///   blocking call; `RDK_ECLOSED`, `RDK_ELOST`, `RDK_ESHUTDOWN`, `RDK_ENOMEM`.
/// - Buffers: `ops` and each `*remote` are copied. The memory of `data` and `buffer` is the library's until
///   the completion is polled or the connection closed; inside a region, reads and writes do not copy it.
/// - Threads: any, at once. The operations of one call stay together.
ssize_t rdk_post(struct rdk_conn *conn, const struct rdk_op *ops, size_t count);

/// Takes up to `count` completions, and returns how many. Each posted operation gives exactly one, also
/// when the connection ends, so check its `status`.
///
/// - Errors: `RDK_ETIMEDOUT`, `RDK_ESHUTDOWN`; `RDK_ECLOSED` or `RDK_ELOST` after the last completion.
/// - Buffers: the memory of each completed operation is the program's again.
/// - Threads: any, at once. Each completion goes to one of them, whichever thread posted.
ssize_t rdk_poll(struct rdk_conn *conn, struct rdk_completion *completions, size_t count, int timeout_ms);

/// Creates a poller. Of the options it uses `spin_us`.
///
/// - Errors: `RDK_ENOMEM`.
/// - Buffers: `options` is copied.
/// - Threads: any, at once.
int rdk_poller_create(const struct rdk_options *options, struct rdk_poller **poller);

/// Adds a connection to a poller. It leaves by itself when it is closed.
///
/// - Errors: `RDK_EINVAL` if it is in a poller already.
/// - Buffers: `user` is only handed back in events.
/// - Threads: any, at once, also during a wait.
int rdk_poller_add(struct rdk_poller *poller, struct rdk_conn *conn, void *user);

/// Adds a listener to a poller. It leaves by itself when it is closed.
///
/// - Errors: `RDK_EINVAL` if it is in a poller already.
/// - Buffers: `user` is only handed back in events.
/// - Threads: any, at once, also during a wait.
int rdk_poller_add_listener(struct rdk_poller *poller, struct rdk_listener *listener, void *user);

/// Limits a connection's events to these `RDK_EVENT_*` flags. At first all are reported.
///
/// Without READABLE, a blocked send takes in no backlog, so the peer is held up: use that to stop reading
/// while replies are held up. CONNECTED and CLOSED are always reported, and messages that were not watched
/// for can still be received after CLOSED.
///
/// - Errors: `RDK_EINVAL` if it is not in this poller.
/// - Buffers: none.
/// - Threads: any, at once, also during a wait.
int rdk_poller_watch(struct rdk_poller *poller, struct rdk_conn *conn, unsigned int events);

/// Removes a connection, which stays open.
///
/// - Errors: `RDK_EINVAL` if it is not in this poller.
/// - Buffers: none.
/// - Threads: any, at once. A wait on another thread may have taken an event for it just before.
int rdk_poller_remove(struct rdk_poller *poller, struct rdk_conn *conn);

/// Removes a listener, which stays open.
///
/// - Errors: `RDK_EINVAL` if it is not in this poller.
/// - Buffers: none.
/// - Threads: any, at once. A wait on another thread may have taken an event for it just before.
int rdk_poller_remove_listener(struct rdk_poller *poller, struct rdk_listener *listener);

/// Advances every member, and returns how many have events, up to `count`. Each appears once, so it can be
/// closed while its event is handled.
///
/// - Errors: `RDK_ETIMEDOUT`, `RDK_ESHUTDOWN`.
/// - Buffers: `events` is written only during the call. The handles in it last until they are closed.
/// - Threads: any, at once; but two can get an event for the same member, so one poller for each is
///   simpler.
ssize_t rdk_poller_wait(struct rdk_poller *poller, struct rdk_event *events, size_t count, int timeout_ms);

/// Returns a descriptor for the program's own epoll or poll. When it is readable, call `rdk_poller_wait`
/// with timeout 0; if edge-triggered, until that times out.
///
/// - Errors: `RDK_ENOMEM`.
/// - Buffers: the descriptor is the poller's, and lasts until `rdk_poller_close`. Do not read or close it.
/// - Threads: any, at once.
int rdk_poller_fd(struct rdk_poller *poller);

/// Ends current and later waits on a poller with `RDK_ESHUTDOWN`.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, at once, and signal handlers.
void rdk_poller_shutdown(struct rdk_poller *poller);

/// Frees a poller. Its members stay open.
///
/// - Errors: none.
/// - Buffers: its descriptor is closed.
/// - Threads: any, once no other call uses the poller.
void rdk_poller_close(struct rdk_poller *poller);

/// Creates a shared receive queue for `options.srq`, from the options' `recv_depth`, `buffer_size` and
/// `xrc`. A connection that is not read cannot starve the others: a framed peer runs out of credits, and a
/// plain one past the backlog limit is disconnected.
///
/// - Errors: `RDK_ENOTSUP` if the device has no SRQs, or no XRC; `RDK_ENOMEM`.
/// - Buffers: `options` is copied.
/// - Threads: any, at once.
int rdk_srq_create(struct rdk_domain *domain, const struct rdk_options *options, struct rdk_srq **srq);

/// Returns how many of a shared receive queue's buffers no connection holds.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: none.
/// - Threads: any, at once.
ssize_t rdk_srq_available(const struct rdk_srq *srq);

/// Frees a shared receive queue's handle. Its listeners and connections keep working.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, once no other call uses the handle.
void rdk_srq_close(struct rdk_srq *srq);

/// Creates a queue pair in RESET, in `options.domain` or in a domain of its own.
///
/// - Errors: `RDK_EINVAL` with private data; `RDK_ENOTSUP` on iWARP and for XRC; `RDK_ENODEV`,
///   `RDK_ENOMEM`.
/// - Buffers: `options` is copied.
/// - Threads: any, at once.
int rdk_qp_create(const struct rdk_options *options, struct rdk_qp **qp);

/// Gives what the peer needs to know of a queue pair.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: none is kept.
/// - Threads: any, at once.
int rdk_qp_address(const struct rdk_qp *qp, struct rdk_endpoint *address);

/// Replaces the random first sequence number, for a peer that expects a fixed one.
///
/// - Errors: `RDK_EINVAL` in RTS, or if `psn` has more than 24 bits.
/// - Buffers: none.
/// - Threads: any, at once.
int rdk_qp_set_psn(struct rdk_qp *qp, uint32_t psn);

/// Returns the domain whose regions the peer will reach.
///
/// - Errors: NULL, if `qp` is NULL.
/// - Buffers: the handle is borrowed until `rdk_qp_connect` or `rdk_qp_close`. Regions made in it may
///   outlive that.
/// - Threads: any, at once.
struct rdk_domain *rdk_qp_domain(struct rdk_qp *qp);

/// Returns the `rdk_state` of a queue pair, as the device has it.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: none.
/// - Threads: any, at once.
int rdk_qp_state(const struct rdk_qp *qp);

/// Takes one step: RESET, INIT, RTR, RTS, or from INIT on to ERR or RESET. INIT posts the receive buffers.
/// Only RTR needs `peer`.
///
/// - Errors: `RDK_EINVAL` for an illegal step or an impossible peer, which changes nothing;
///   `RDK_EUNREACHABLE` if the port has no way to the peer's address; `RDK_ENOTSUP`, `RDK_ENODEV`,
///   `RDK_ENOMEM`.
/// - Buffers: `peer` is copied.
/// - Threads: any, at once.
int rdk_qp_transition(struct rdk_qp *qp, enum rdk_state state, const struct rdk_endpoint *peer);

/// Takes the steps that are left to RTS, and makes a connection of the queue pair, whose handle it always
/// frees. A framed connection then waits for the peer. A plain one made this way learns that the peer is
/// gone only when a request fails.
///
/// - Errors: `RDK_ETIMEDOUT` after the connect timeout; `RDK_EPROTO` if the peer speaks another wire;
///   `RDK_ELOST` if the handshake breaks off; those of `rdk_qp_transition`.
/// - Buffers: `peer` is copied.
/// - Threads: any, once no other call uses the queue pair.
int rdk_qp_connect(struct rdk_qp *qp, const struct rdk_endpoint *peer, struct rdk_conn **conn);

/// Frees a queue pair that was not given to `rdk_qp_connect`.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, once no other call uses the queue pair.
void rdk_qp_close(struct rdk_qp *qp);

/// Swaps one record of `len` bytes over TCP. No byte is added, so the peer can be any program that swaps
/// such a record.
///
/// - Errors: `RDK_EINVAL` unless `len` is from 1 byte to 1 MiB; `RDK_EREFUSED` if nothing listened in time,
///   or the listener hung up; `RDK_EACCESS` for a privileged port; `RDK_ETIMEDOUT`, `RDK_EADDRINUSE`,
///   `RDK_EUNREACHABLE`, `RDK_ENOMEM`.
/// - Buffers: none is kept. `mine` and `theirs` may be the same memory, and `theirs` is written only on
///   success.
/// - Threads: any, at once.
int rdk_exchange(const char *address,
                 enum rdk_side side,
                 const void *mine,
                 void *theirs,
                 size_t len,
                 int timeout_ms);

/// Lists the devices that a value of `options.device` stands for, with ports that are down too. `device`
/// may be NULL.
///
/// - Errors: `RDK_ENODEV` if there is none; `RDK_ENOMEM`.
/// - Buffers: everything in the list lasts until `rdk_device_list_close`.
/// - Threads: any, at once.
int rdk_list_devices(const char *device, struct rdk_device_list **list);

/// Frees a list of devices.
///
/// - Errors: none.
/// - Buffers: everything in the list ends here.
/// - Threads: any, once no thread reads the list.
void rdk_device_list_close(struct rdk_device_list *list);

/// Gives the device, path and limits of an established connection.
///
/// - Errors: `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: `*info` is a copy.
/// - Threads: any, at once.
int rdk_conn_info(const struct rdk_conn *conn, struct rdk_info *info);

/// Gives the counters of an established connection.
///
/// - Errors: `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: `*counters` is a copy.
/// - Threads: any, at once.
int rdk_conn_counters(const struct rdk_conn *conn, struct rdk_counters *counters);

/// Gives a connection's queue pair, to query and tune but not to post to.
///
/// - Errors: `RDK_ENOTSUP` on the embedded device, whose handles libibverbs knows only under `rdmakit run`;
///   `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: it is borrowed until `rdk_close`.
/// - Threads: any, at once.
int rdk_conn_ibv_qp(const struct rdk_conn *conn, struct ibv_qp **qp);

/// Gives a domain's protection domain.
///
/// - Errors: `RDK_ENOTSUP` on the embedded device, except under `rdmakit run`.
/// - Buffers: it is borrowed for as long as the domain's handle lasts.
/// - Threads: any, at once.
int rdk_domain_ibv_pd(const struct rdk_domain *domain, struct ibv_pd **pd);

/// Gives a region's registration.
///
/// - Errors: `RDK_ENOTSUP` on the embedded device, except under `rdmakit run`.
/// - Buffers: it is borrowed until `rdk_region_close`.
/// - Threads: any, at once.
int rdk_region_ibv_mr(const struct rdk_region *region, struct ibv_mr **mr);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* RDMAKIT_H */
