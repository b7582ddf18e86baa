-- The Lua counterpart of the C harness. All cases share one process.
local cases = {}
local client = jit and 'luajit' or 'lua51'
local passed, failed = 0, 0

local function starts(text, prefix) return text:sub(1, #prefix) == prefix end

function cases.run(name, body)
  name = client .. '_' .. name
  if not starts(name, os.getenv('TEST_FILTER') or '') then return end
  for prefix in (os.getenv('TEST_SKIP') or ''):gmatch('[^, ]+') do
    if starts(name, prefix) then return print('skip ' .. name .. ': named in TEST_SKIP') end
  end
  collectgarbage()
  local ok, why = pcall(body)
  if ok then passed = passed + 1 else failed = failed + 1 end
  if not ok then
    print('FAIL ' .. name .. ': ' .. tostring(why))
  elseif (os.getenv('TEST_VERBOSE') or '') ~= '' then
    print('ok   ' .. name)
  end
end

function cases.equal(actual, expected)
  if actual ~= expected then
    error('got ' .. tostring(actual) .. ', expected ' .. tostring(expected), 2)
  end
end

function cases.raises(part, ...)
  local ok, message = pcall(...)
  if ok then error('no error; expected "' .. part .. '"', 2) end
  if not message:find(part, 1, true) then
    error('got "' .. message .. '", expected "' .. part .. '" in it', 2)
  end
end

function cases.finish()
  print(passed .. ' passed, ' .. failed .. ' failed')
  if failed > 0 then os.exit(1) end
end

return cases
