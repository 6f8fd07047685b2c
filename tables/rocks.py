"""RocksDB's options, for a load of large values that are written once and seldom read."""

from pathlib import Path

import rocksdict

LZ4_ACCELERATION = 16
"""For new files, at half the CPU and a fifth more bytes. The last level packs them at the usual rate."""


def open_database(path: Path, memory_bytes: int) -> rocksdict.Rdict:
    """Two memtables and the block cache get a third of the memory each."""
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(rocksdict.Cache(memory_bytes // 3))
    blocks.set_block_size(32 * 1024)
    blocks.set_bloom_filter(10, False)
    # Otherwise indexes and filters sit outside the cache, and grow with the history.
    blocks.set_cache_index_and_filter_blocks(True)

    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(blocks)
    options.set_write_buffer_size(memory_bytes // 3)
    options.set_max_write_buffer_number(2)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_compression_options(-14, -LZ4_ACCELERATION, 0, 0)
    options.set_bottommost_compression_options(-14, 1, 0, 0, True)
    # Few, large compactions: each one rewrites bodies that never change.
    options.set_level_zero_file_num_compaction_trigger(16)
    options.set_level_zero_slowdown_writes_trigger(48)
    options.set_level_zero_stop_writes_trigger(64)
    options.set_max_bytes_for_level_base(512 * 1024 * 1024)
    options.set_max_background_jobs(2)
    options.set_max_open_files(512)
    options.set_keep_log_file_num(2)
    # A manifest that is appended to keeps the first and last keys of deleted files, erased ones among them.
    options.set_max_manifest_file_size(1)
    options.set_manifest_preallocation_size(4096)
    database = rocksdict.Rdict(str(path), options)
    database.set_write_options(unlogged())
    return database


def unlogged() -> rocksdict.WriteOptions:
    """A crash then loses the newest write batches, whole and in order."""
    options = rocksdict.WriteOptions()
    options.disable_wal = True  # type: ignore[method-assign, assignment]  # A property, stubbed as a method.
    return options
