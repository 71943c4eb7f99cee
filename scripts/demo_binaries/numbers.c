/* Sorting, searching, arithmetic and a stack machine. */
#include <stdio.h>
#include <stdlib.h>

struct node { int key; struct node *left, *right; };

static __attribute__((noinline)) void fail(const char *why) {
  fprintf(stderr, "kit: %s\n", why);
  exit(2);
}

void insertion_sort(int *a, int n) {
  for (int i = 1; i < n; i++) {
    int moving = a[i], j = i;
    for (; j && a[j - 1] > moving; j--) a[j] = a[j - 1];
    a[j] = moving;
  }
}

void quick_sort(int *a, int n) {
  if (n < 12) { insertion_sort(a, n); return; }
  int pivot = a[n / 2], i = 0, j = n - 1;
  for (;; i++, j--) {
    while (a[i] < pivot) i++;
    while (a[j] > pivot) j--;
    if (i >= j) break;
    int t = a[i]; a[i] = a[j]; a[j] = t;
  }
  quick_sort(a, i);
  quick_sort(a + i, n - i);
}

void sift_down(int *heap, int n, int at) {
  for (int child; (child = 2 * at + 1) < n; at = child) {
    if (child + 1 < n && heap[child + 1] > heap[child]) child++;
    if (heap[at] >= heap[child]) return;
    int t = heap[at]; heap[at] = heap[child]; heap[child] = t;
  }
}

int merge_sorted(const int *a, int n, const int *b, int m, int *out) {
  int i = 0, j = 0, k = 0;
  while (i < n && j < m) out[k++] = a[i] <= b[j] ? a[i++] : b[j++];
  while (i < n) out[k++] = a[i++];
  while (j < m) out[k++] = b[j++];
  return k;
}

int binary_search(const int *a, int n, int key) {
  for (int low = 0; low < n;) {
    int middle = low + (n - low) / 2;
    if (a[middle] == key) return middle;
    if (a[middle] < key) low = middle + 1; else n = middle;
  }
  return -1;
}

int count_primes(int limit) {
  char *crossed = calloc(limit + 1, 1);
  int primes = 0;
  if (!crossed) fail("no memory for the sieve");
  for (int i = 2; i <= limit; i++) {
    if (crossed[i]) continue;
    primes++;
    for (int j = 2 * i; j <= limit; j += i) crossed[j] = 1;
  }
  free(crossed);
  return primes;
}

unsigned binary_gcd(unsigned a, unsigned b) {
  int shift = 0;
  if (!a || !b) return a | b;
  for (; !((a | b) & 1); shift++) a >>= 1, b >>= 1;
  while (b) {
    while (!(a & 1)) a >>= 1;
    while (!(b & 1)) b >>= 1;
    if (a > b) { unsigned t = a; a = b; b = t; }
    b -= a;
  }
  return a << shift;
}

unsigned crc16(const unsigned char *data, int n) {
  unsigned crc = 0xffff;
  while (n--) {
    crc ^= *data++;
    for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xa001 : crc >> 1;
  }
  return crc;
}

int day_of_year(int year, int month, int day) {
  if (month < 1 || month > 12) fail("no such month");
  for (int m = 1; m < month; m++) {
    if (m == 2) day += year % 4 || (year % 100 == 0 && year % 400) ? 28 : 29;
    else day += m == 4 || m == 6 || m == 9 || m == 11 ? 30 : 31;
  }
  return day;
}

void multiply_matrices(const double *a, const double *b, double *out, int n) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double sum = 0;
      for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
      out[i * n + j] = sum;
    }
}

double square_root(double x) {
  if (x < 0) fail("negative root");
  double guess = x > 1 ? x : 1;
  for (int i = 0; i < 60 && guess * guess - x > 1e-12; i++) guess = (guess + x / guess) / 2;
  return guess;
}

int knapsack(const int *weight, const int *worth, int n, int room) {
  int best[257] = {0};
  if (room > 256) fail("the sack is too large");
  for (int i = 0; i < n; i++)
    for (int r = room; r >= weight[i]; r--)
      if (best[r - weight[i]] + worth[i] > best[r]) best[r] = best[r - weight[i]] + worth[i];
  return best[room];
}

struct node *tree_insert(struct node **root, int key) {
  while (*root && (*root)->key != key) root = key < (*root)->key ? &(*root)->left : &(*root)->right;
  if (!*root) {
    if (!(*root = calloc(1, sizeof **root))) fail("no memory for a node");
    (*root)->key = key;
  }
  return *root;
}

int tree_is_ordered(const struct node *n, int low, int high) {
  if (!n) return 1;
  if (n->key < low || n->key > high) return 0;
  return tree_is_ordered(n->left, low, n->key - 1) && tree_is_ordered(n->right, n->key + 1, high);
}

int join_sets(int *parent, int a, int b) {
  while (parent[a] != a) a = parent[a] = parent[parent[a]];
  while (parent[b] != b) b = parent[b] = parent[parent[b]];
  if (a != b) parent[a] = b;
  return a != b;
}

int run_machine(const unsigned char *code) {
  int stack[32], top = 0;
  for (int at = 0;; at++) {
    if (top < 0 || top > 30) fail("stack out of range");
    switch (code[at]) {
    case 0: return stack[top - 1];
    case 1: stack[top++] = code[++at]; break;
    case 2: top--; stack[top - 1] += stack[top]; break;
    case 3: top--; stack[top - 1] *= stack[top]; break;
    case 4: stack[top] = stack[top - 1]; top++; break;
    case 5: at = stack[--top] ? code[at + 1] - 1 : at + 1; break;
    case 6: printf("%d\n", stack[--top]); break;
    default: fail("unknown instruction");
    }
  }
}
