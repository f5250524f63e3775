-- now is the server's time in milliseconds. It also sets micros, and reads the clock only once.
local function now()
  if not micros then
    time = time or call('time')
    micros = time[1] * 1000000 + time[2]
  end
  return math.floor(micros / 1000)
end

-- Lua's own conversion rounds a long number, and its integer format overflows on
-- a 32-bit server.
local function int(n)
  return string.format('%.0f', n)
end
