-- suite.lua RESULTS torch|nn|FILE [TEST]: runs one of Torch7's suites, and writes a line for each
-- test to RESULTS: "pass NAME", "disabled NAME" or "fail NAME WHY".
require 'torch'
local results, suite, only = ...
local Tester = torch.getmetatable('torch.Tester')
local run = Tester.run

local function first_error(tester, name)
  for _, text in ipairs(tester.errors) do
    if text:sub(1, #name + 1) == name .. '\n' then return text:sub(#name + 2, 400):gsub('%s+', ' ') end
  end
  return ''
end

function Tester:run()
  -- Some tests fail on rare random inputs, so each starts from the same seed on either library.
  local set_up = self._setUp
  function self._setUp(name)
    torch.manualSeed(1)
    math.randomseed(1)
    if set_up then set_up(name) end
  end
  local finished, why = pcall(run, self, only)
  assert(finished or why:find('An error was found'), why)

  local file = assert(io.open(results, 'w'))
  for name, failures in pairs(self.assertionFail) do
    local failed = failures + self.testError[name] > 0
    local verdict = self.disabledTests[name] and 'disabled' or failed and 'fail' or 'pass'
    file:write(verdict, ' ', name, ' ', (first_error(self, name)), '\n')
  end
  file:close()
end

if suite == 'torch' then
  torch.test()
elseif suite == 'nn' then
  require('nn').test()
else
  dofile(suite)
end
