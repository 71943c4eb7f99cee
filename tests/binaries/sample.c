/* Each function has one of the things that make a control-flow graph hard. No headers needed. */
extern int sink(int);
extern int say(const char *);
extern void abort(void) __attribute__((noreturn));
#define KEEP __attribute__((noinline))

KEEP int loops(const int *a, int n) {
  int sum = 0;
  for (int i = 0; i < n; i++) {
    if (a[i] < 0) break;
    while (sink(a[i])) sum += 77;
  }
  return sum;
}

#define CASES                                                                                      \
  case 3: return sink(x + 11) - 2;                                                                 \
  case 4: return say("four") + x;                                                                  \
  case 5: return sink(x ^ 99) + sink(1);                                                           \
  case 6: return sink(x >> 3) | 5;                                                                 \
  case 7: return say("seven") ^ 9;                                                                 \
  case 8: return sink(-x) << 2;                                                                    \
  case 9: return sink(sink(x)) & 300;

KEEP int table(int op, int x) {
  switch (op) { CASES default: return -1; }
}

KEEP int two_unchecked_tables(int op, int other, int x) {
  if (x > 100) switch (op) { CASES default: __builtin_unreachable(); }
  x += 9;
  switch (other) { CASES default: __builtin_unreachable(); }
}

KEEP int state_machine(int x) {
  for (int state = 0;;) switch (state) {
    case 0: state = sink(x); break;
    case 1: state = sink(x + 1) + 1; break;
    case 2: state = say("two") - 3; break;
    case 3: state = sink(x * 2) ^ 5; break;
    case 4: state = sink(sink(x)) & 6; break;
    case 5: state = say("five") >> 1; break;
    default: return state;
  }
}

KEEP int threaded(const unsigned char *code) {
  static const void *const labels[] = {&&stop, &&call, &&speak, &&twice};
  int x = 0;
  goto *labels[*code++];
call: x = sink(x); goto *labels[*code++];
speak: x += say("hello"); goto *labels[*code++];
twice: x = sink(sink(x)); goto *labels[*code++];
stop: return x;
}

static KEEP __attribute__((noreturn)) void give_up(int x) {
  if (sink(x)) give_up(x - 1);
  abort();
}

KEEP int checked(int x) {
  if (x == 1) give_up(x);
  if (sink(x) == 2) abort();
  return sink(x + 4) + 1;
}

KEEP int tail_calls(int x) {
  if (sink(x)) return checked(x + 1);
  return sink(x - 1);
}
