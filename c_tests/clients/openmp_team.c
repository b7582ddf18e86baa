/* Stands for libTH's parallel loops. */
int team_size(void) {
  int team = 0;
#pragma omp parallel reduction(+ : team)
  team++;
  return team;
}
