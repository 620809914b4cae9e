// What the models share: mutants, spin locks and store buffers.

// Zero, or the step that this run leaves out.
byte mutant;
#define KEEPS(step) (mutant != step)
#define CHOOSE_MUTANT c_code { now.mutant = getenv("MUTANT") ? atoi(getenv("MUTANT")) : 0; }

// Memory is that of x86-64. A thread's plain stores wait in its buffer, in order, while its later loads go
// ahead; a read-modify-write first empties the buffer. A model defines CELLS, and a buffer for each of its
// BUFFERS threads whose fences matter. The other threads, and other variables, are sequentially consistent.
byte memory[CELLS];
chan buffer[BUFFERS] = [6] of { byte, byte };
byte buffered[BUFFERS * CELLS];  // How many stores to a cell are in a thread's buffer.
byte newest[BUFFERS * CELLS];    // The last of them, which the thread's own loads see.

#define SLOT(thread, cell) ((thread) * CELLS + (cell))
#define LOAD(thread, cell) (buffered[SLOT(thread, cell)] > 0 -> newest[SLOT(thread, cell)] : memory[cell])
#define FENCED(thread) (len(buffer[thread]) == 0)

inline store(thread, cell, value) {
  atomic {
    buffer[thread] ! cell, value;
    newest[SLOT(thread, cell)] = value;
    buffered[SLOT(thread, cell)]++
  }
}

proctype drain(byte thread) {
  byte cell, value;
end:
  do
  :: d_step {
       buffer[thread] ? cell, value;
       memory[cell] = value;
       buffered[SLOT(thread, cell)]--;
       newest[SLOT(thread, cell)] = (buffered[SLOT(thread, cell)] > 0 -> newest[SLOT(thread, cell)] : 0);
       cell = 0;
       value = 0
     }
  od
}

// Takes a spin lock, for a thread without a buffer and for one with.
inline lock(flag) { atomic { !flag -> flag = true } }
inline lock_from(thread, flag) { atomic { FENCED(thread) && !flag -> flag = true } }
