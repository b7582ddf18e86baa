/* Shared pools: when blocks are reused, and when they are not. */
#include "support.h"

static th_shared_pool *pool;

static long blocks(void) { return (long)stats_of(pool).blocks; }

/* Overwrites whatever the pool believes to be free. */
static void churn(void) {
  th_tensor *tensors[50];
  for (int i = 0; i < 50; i++) tensors[i] = filled(pool, 4096, 'X');
  for (int i = 0; i < 50; i++) CHECK_OK(th_tensor_release(tensors[i]));
}

CASE(pool_holds_100000_storages_in_few_mappings) {
  static th_storage *storages[100000];
  int descriptors = open_descriptors(), mappings = mapping_count();
  pool = new_pool(0, 0);
  for (int i = 0; i < shrunk(100000); i++) {
    CHECK_OK(th_shared_pool_storage_new(pool, TH_DTYPE_INT, 256, &storages[i]));
    int *data = (int *)bytes_of(storages[i]);
    CHECK_EQ((uintptr_t)data % 64, 0);
    data[0] = data[255] = i;
  }
  CHECK_AT_MOST(mapping_count() - mappings, 99);
  CHECK_AT_MOST(open_descriptors() - descriptors, 2);
  for (int i = 0; i < shrunk(100000); i++) {
    int *data = (int *)bytes_of(storages[i]);
    CHECK(data[0] == i && data[255] == i);
    CHECK_OK(th_storage_release(storages[i]));
  }
  size_t trimmed;
  CHECK_OK(th_shared_pool_trim(pool, &trimmed));
  CHECK_AT_LEAST(trimmed, shrunk(100000) * KIB);
  CHECK_EQ(stats_of(pool).reserved_bytes, 0);
  CHECK_OK(th_shared_pool_release(pool));
  CHECK(open_descriptors() == descriptors && memfd_mappings() == 0);
}

static void hold_100000(void) {
  static th_tensor *held[100000];
  int descriptors = open_descriptors();
  for (int i = 0; i < shrunk(100000); i++) held[i] = receive(there);
  for (int i = 0; i < shrunk(100000); i++) CHECK_EQ(data_of(held[i])[1023], (char)i);
  CHECK(open_descriptors() - descriptors <= 2 && memfd_mappings() < 100);
}

CASE(pool_receiver_holds_100000_tensors_in_few_mappings) {
  pid_t peer = start_peer(hold_100000);
  int descriptors = open_descriptors();
  pool = new_pool(0, 0);
  for (int i = 0; i < shrunk(100000); i++) send_filled(pool, here, KIB, (char)i);
  CHECK_AT_MOST(open_descriptors() - descriptors, 2);
  CHECK_EQ(wait_for(peer), 0);
  CHECK_EQ(blocks(), 0);
}

static void receive_hold_and_release(void) {
  await(1);
  th_tensor *tensor = receive(there);
  reach(2);
  await(3);
  check_filled(tensor, 'a');
  CHECK_OK(th_tensor_release(tensor));
  reach(4);
  pause();
}

CASE(pool_reuses_a_block_only_when_the_receiver_lets_go) {
  pid_t peer = start_peer(receive_hold_and_release);
  pool = new_pool(0, 0);
  th_tensor *tensor = filled(pool, 4096, 'a');
  char *address = data_of(tensor);
  CHECK_OK(th_shared_send(here, tensor));
  CHECK_OK(th_tensor_release(tensor));
  for (int step = 1; step < 4; step += 2) {
    CHECK_EQ(blocks(), 1);
    churn();
    reach(step);
    await(step + 1);
  }
  /* The block that the pool took back last goes first, and that may be one of churn's. */
  CHECK(data_of(filled(pool, 4096, 0)) == address || data_of(filled(pool, 4096, 0)) == address);
  kill_and_wait(peer);
}

static void receive_three_and_stall(void) {
  th_tensor *first = receive(there);
  receive(there);
  receive(there);
  CHECK_OK(th_tensor_release(first));
  reach(1);
  pause();
}

static void stall(void) {
  reach(2);
  pause();
}

CASE(pool_takes_back_held_and_unread_blocks_of_a_killed_receiver) {
  pool = new_pool(0, 0);
  pid_t doomed = start_peer(receive_three_and_stall);
  for (int i = 0; i < 10; i++) send_filled(pool, here, 4096, 'a');
  await(1);
  int first_socket = here;
  pid_t slow = start_peer(stall);
  await(2);
  for (int i = 0; i < 5; i++) {
    send_filled(pool, here, 4096, 'b');
    send_filled(pool, first_socket, 4096, 'a');
  }
  CHECK_EQ(blocks(), 19);
  kill_and_wait(doomed);
  CHECK_EQ(blocks(), 5);
  kill_and_wait(slow);
  CHECK_EQ(blocks(), 0);
}

CASE(pool_block_waits_for_its_owner_and_every_receiver) {
  connect_ends(SOCK_DGRAM);
  pool = new_pool(0, 0);
  th_tensor *holders[3] = {filled(pool, 4096, 'a')};
  for (int i = 1; i < 3; i++) {
    CHECK_OK(th_shared_send(here, holders[0]));
    holders[i] = receive(there);
  }
  CHECK_FAILS(th_shared_send(here, holders[1]), TH_ERR_UNSUPPORTED, "owner");
  for (int i = 0; i < 3; i++) {
    CHECK_EQ(blocks(), 1);
    churn();
    check_filled(holders[(i + 2) % 3], 'a');
    CHECK_OK(th_tensor_release(holders[(i + 2) % 3]));
  }
  CHECK_EQ(blocks(), 0);
}

CASE(pool_loses_nothing_to_a_failed_send_or_a_closed_socket) {
  connect_ends(SOCK_STREAM | SOCK_NONBLOCK);
  pool = new_pool(0, 0);
  th_tensor *tensor = filled(pool, 64, 0);
  th_status status;
  while ((status = th_shared_send(here, tensor)) == TH_OK) continue;
  CHECK_STATUS(status, TH_ERR_BUSY);
  close(there);
  CHECK_STATUS(th_shared_send(here, tensor), TH_ERR_CLOSED);
  CHECK_OK(th_tensor_release(tensor));
  CHECK_EQ(blocks(), 0);
}

static void release_late_then_die(void) {
  th_tensor *first = receive(there);
  receive(there);
  await(1);
  usleep(50000);
  CHECK_OK(th_tensor_release(first));
  await(2);
  usleep(50000);
  raise(SIGKILL);
}

CASE(pool_at_its_limit_waits_for_a_release_or_a_death) {
  pid_t peer = start_peer(release_late_then_die);
  pool = new_pool(4 * MIB, 30000);
  for (int i = 0; i < 2; i++) send_filled(pool, here, 2 * MIB, 'a');
  for (int step = 1; step <= 2; step++) {
    reach(step);
    filled(pool, 2 * MIB, 'b');
    CHECK_EQ(stats_of(pool).reserved_bytes, 4 * MIB);
  }
  CHECK_EQ(wait_for(peer), KILLED + SIGKILL);
}

CASE(pool_at_its_limit_says_so) {
  th_storage *storage = NULL;
  pool = new_pool(4 * MIB, 30);
  th_tensor *all = filled(pool, 4 * MIB, 'a');
  CHECK_FAILS(th_shared_pool_storage_new(pool, TH_DTYPE_INT, 25, &storage), TH_ERR_NO_MEMORY,
              "no room for 100 bytes: 4194304 are held in 1 blocks, and the limit is 4194304");
  CHECK_OK(th_tensor_release(all));
  CHECK_OK(th_shared_pool_storage_new(pool, TH_DTYPE_INT, 25, &storage));
  pool = new_pool(4 * MIB, 1 << 30);
  CHECK_STATUS(th_shared_pool_storage_new(pool, TH_DTYPE_INT, 2 * MIB, &storage), TH_ERR_NO_MEMORY);
}

CASE(pool_structs_carry_their_size) {
  struct {
    th_shared_pool_options known;
    size_t later;
  } options = {{.size = sizeof options}, 1};
  CHECK_FAILS(th_shared_pool_new(&options.known, &pool), TH_ERR_UNSUPPORTED, "32");
  CHECK_FAILS(th_shared_pool_new(&(th_shared_pool_options){0}, &pool), TH_ERR_INVALID, "size");
  options.later = 0;
  CHECK_OK(th_shared_pool_new(&options.known, &pool));
  th_shared_pool_stats stats[2] = {{.size = sizeof stats}, {.size = 7}};
  CHECK_OK(th_shared_pool_get_stats(pool, &stats[0]));
  CHECK_STATUS(th_shared_pool_get_stats(pool, &stats[1]), TH_ERR_INVALID);
  CHECK(stats[0].size == sizeof *stats && stats[1].size == 7);
}

CASE(pool_blocks_outlive_the_pool) {
  connect_ends(SOCK_STREAM);
  int descriptors = open_descriptors();
  pool = new_pool(0, 0);
  th_tensor *tensor = filled(pool, 4096, 'a');
  CHECK_OK(th_shared_pool_release(pool));
  CHECK_STATUS(th_shared_pool_release(pool), TH_ERR_BAD_HANDLE);
  CHECK_STATUS(th_shared_pool_trim((th_shared_pool *)tensor, NULL), TH_ERR_BAD_HANDLE);
  CHECK_STATUS(th_shared_pool_release(NULL), TH_ERR_BAD_HANDLE);
  CHECK_OK(th_shared_send(here, tensor));
  CHECK_OK(th_tensor_release(tensor));
  check_filled(tensor = receive(there), 'a');
  CHECK_OK(th_tensor_release(tensor));
  CHECK(open_descriptors() == descriptors && memfd_mappings() == 0);
}

static void send_one_and_stall(void) {
  send_filled(new_pool(0, 0), there, 4096, 'a');
  pause();
}

CASE(pool_of_a_dead_owner_is_let_go_by_an_idle_receiver) {
  for (int by_trim = 0; by_trim < 2; by_trim++) {
    pid_t owner = start_peer(send_one_and_stall);
    th_tensor *tensor = receive(here);
    CHECK_OK(th_tensor_release(tensor));
    CHECK(memfd_mappings() > 0);
    kill_and_wait(owner);
    if (by_trim) th_shared_trim();
    else CHECK_STATUS(th_shared_receive(here, 0, &tensor), TH_ERR_CLOSED);
    CHECK_EQ(memfd_mappings(), 0);
  }
}

static th_tensor *inherited[2];

static void read_inherited_late(void) {
  await(1);
  for (int i = 0; i < 2; i++) check_filled(inherited[i], 'a');
}

static void release_inherited_and_allocate(void) {
  CHECK_FAILS(th_shared_send(here, inherited[0]), TH_ERR_UNSUPPORTED, "parent");
  for (int i = 0; i < 2; i++) CHECK_OK(th_tensor_release(inherited[i]));
  CHECK_EQ(memfd_mappings(), 0);
  churn();
  send_filled(pool, here, 4096, 'c');
}

CASE(pool_blocks_survive_a_fork_on_either_side) {
  connect_ends(SOCK_STREAM);
  pool = new_pool(0, 0);
  inherited[0] = filled(pool, 4096, 'a');
  send_filled(pool, here, 4096, 'a');
  inherited[1] = receive(there);
  CHECK_EQ(wait_for(start_child(release_inherited_and_allocate)), 0);
  check_filled(receive(there), 'c');
  pid_t reader = start_child(read_inherited_late);
  for (int i = 0; i < 2; i++) CHECK_OK(th_tensor_release(inherited[i]));
  CHECK_EQ(blocks(), 2);
  churn();
  reach(1);
  CHECK_EQ(wait_for(reader), 0);
  CHECK_EQ(blocks(), 0);
}
